// Both peers keep a key's state for ever and have no bound, which saves them work that a fair lane
// does.
#include "contenders/keyed.hpp"

#include <bulkhead/bulkhead.hpp>

#include <asio/post.hpp>
#include <asio/strand.hpp>
#include <asio/thread_pool.hpp>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <unordered_map>

namespace perf {
namespace {

class FairLane {
 public:
  FairLane(int workers, int capacity)
      : executor_(
            {.partitions = 1,
             .each = {.max_concurrency = workers, .queue_capacity = capacity, .fair = true}}) {}

  void post(const std::string& key, Job job) {
    require(static_cast<bool>(lane_.post(key, std::move(job))), "refused");
  }

 private:
  bulkhead::Executor executor_;
  bulkhead::Lane lane_ = executor_.lane(0);
};

/// There is one submitter, so the map needs no lock.
class StrandMap {
 public:
  StrandMap(int workers, int /*capacity*/) : pool_(workers) {}

  void post(const std::string& key, Job job) {
    asio::post(strands_.try_emplace(key, pool_.get_executor()).first->second, std::move(job));
  }

 private:
  asio::thread_pool pool_;
  std::unordered_map<std::string, asio::strand<asio::thread_pool::executor_type>> strands_;
};

/// The keys that have tasks take turns, a task each. The one submitter looks a key up outside the
/// lock, and signals only if a worker sleeps.
class RoundRobinPool {
 public:
  RoundRobinPool(int workers, int /*capacity*/) {
    for (int worker = 0; worker < workers; ++worker) {
      workers_.emplace_back([this] { work(); });
    }
  }
  ~RoundRobinPool() {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
    has_work_.notify_all();
  }

  void post(const std::string& key, Job job) {
    std::deque<Job>& jobs = jobs_by_key_[key];
    std::unique_lock lock(mutex_);
    if (jobs.empty()) {
      turns_.push_back(&jobs);
    }
    jobs.push_back(std::move(job));
    if (sleepers_ > 0) {
      lock.unlock();
      has_work_.notify_one();
    }
  }

 private:
  void work() {
    for (std::unique_lock lock(mutex_); !is_stopping_;) {
      if (turns_.empty()) {
        ++sleepers_;
        has_work_.wait(lock);
        --sleepers_;
        continue;
      }
      std::deque<Job>& jobs = *turns_.front();
      turns_.pop_front();
      const Job job = std::move(jobs.front());
      jobs.pop_front();
      if (!jobs.empty()) {
        turns_.push_back(&jobs);
      }
      lock.unlock();
      job();
      lock.lock();
    }
  }

  std::unordered_map<std::string, std::deque<Job>> jobs_by_key_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::deque<std::deque<Job>*> turns_;
  int sleepers_ = 0;
  bool is_stopping_ = false;
  std::vector<std::jthread> workers_;
};

template <class Pool>
class KeyedPoolOf final : public KeyedPool {
 public:
  KeyedPoolOf(int workers, int capacity) : pool_(workers, capacity) {}

  static std::unique_ptr<KeyedPool> start(int workers, int capacity) {
    return std::make_unique<KeyedPoolOf>(workers, capacity);
  }

  void submit(const Burst& burst) override {
    std::size_t next = 0;
    burst.each([&](std::size_t, std::size_t, Tick tick) {
      pool_.post(burst.keys[next], tick);
      next = next + 1 == burst.keys.size() ? 0 : next + 1;
      return true;
    });
  }

 private:
  Pool pool_;
};

}  // namespace

std::vector<KeyedContender> keyed_contenders() {
  return {{"bulkhead", KeyedPoolOf<FairLane>::start},
          {"asio-strands", KeyedPoolOf<StrandMap>::start},
          {"round-robin", KeyedPoolOf<RoundRobinPool>::start}};
}

}  // namespace perf
