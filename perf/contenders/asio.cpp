#include "contenders/by_hand.hpp"

#include <asio/post.hpp>
#include <asio/strand.hpp>
#include <asio/thread_pool.hpp>

namespace perf {
namespace {

class AsioPool {
 public:
  AsioPool(int workers, const Layout& /*layout*/) : pool_(workers) {}

  template <class F>
  void post(std::size_t /*submitter*/, F&& fn) {
    asio::post(pool_.get_executor(), std::forward<F>(fn));
  }

 private:
  asio::thread_pool pool_;
};

class Strands : public Pools {
 public:
  explicit Strands(const Layout& layout) : pool_(layout.shared_workers) {
    for (std::size_t lane = 0; lane < layout.workers.size(); ++lane) {
      strands_.push_back(asio::make_strand(pool_.get_executor()));
    }
  }

  void post(std::size_t lane, Job job) final { asio::post(strands_[lane], std::move(job)); }

  Client client(Call /*call*/, std::size_t /*submitter*/) override {
    throw std::logic_error("strands have no server row");
  }

  void submit(const Burst& burst) override {
    require(burst.feature == Feature::plain, "strands take only plain bursts");
    burst.each([this](std::size_t lane, std::size_t, Tick tick) {
      post(lane, tick);
      return true;
    });
  }

 private:
  asio::thread_pool pool_;
  std::vector<asio::strand<asio::thread_pool::executor_type>> strands_;
};

}  // namespace

Contender asio_peer() { return contender<ByHand<AsioPool>>("asio"); }
Contender strand_peer() { return contender<Strands>("asio-strands"); }

}  // namespace perf
