// From an event loop to one worker and back, with 64 requests in flight.
#include "rows/rows.hpp"

#include <asio/bind_executor.hpp>
#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <asio/thread_pool.hpp>
#include <bulkhead/asio.hpp>

namespace perf {
namespace {

/// Each reply sends the next request. `Send` has a worker add one to a value and reply on the loop.
template <class Send>
class Requests {
 public:
  Requests(asio::io_context& loop, Send send) : loop_(loop), send_(send) {}

  /// Nanoseconds for each round trip.
  double run_for(std::chrono::nanoseconds time) {
    constexpr int in_flight = 64;
    const auto start = Clock::now();
    until_ = start + time;
    replies_ = 0;
    ending_ = false;
    for (int i = 0; i < in_flight; ++i) {
      request();
    }
    loop_.restart();
    loop_.run();
    return to_ns(Clock::now() - start) / replies_;
  }

 private:
  void request() {
    send_(replies_, [this, expected = replies_ + 1](int result) {
      require(result == expected, "a reply had the wrong value");
      if (++replies_ % 256 == 0) {
        ending_ = Clock::now() >= until_;
      }
      if (!ending_) {
        request();
      }
    });
  }

  asio::io_context& loop_;
  Send send_;
  Clock::time_point until_;
  int replies_ = 0;
  bool ending_ = false;
};

template <class Send>
Readings time_requests(asio::io_context& loop, const Effort& effort, Send send) {
  Requests requests(loop, send);
  requests.run_for(effort.time / 4);
  return {requests.run_for(effort.time)};
}

Readings time_async_run(const Effort& effort) {
  asio::io_context loop(1);
  const bulkhead::Executor executor({.partitions = 1});
  const bulkhead::Lane lane = executor.lane(0);
  return time_requests(loop, effort, [&](int value, auto reply) {
    const auto handler = [reply](const std::exception_ptr& /*error*/, int sum) { reply(sum); };
    bulkhead::asio::async_run(
        lane, [value] { return value + 1; }, asio::bind_executor(loop, handler));
  });
}

/// Each request keeps the loop alive, as `async_run` does.
Readings time_asio_post(const Effort& effort) {
  asio::io_context loop(1);
  asio::thread_pool pool(1);
  return time_requests(loop, effort, [&](int value, auto reply) {
    asio::post(pool, [work = asio::make_work_guard(loop), value, reply] {
      asio::post(work.get_executor(), [reply, sum = value + 1] { reply(sum); });
    });
  });
}

}  // namespace

void add_async_rows(Suite& suite) {
  suite.rows.push_back({.name = "async/async_run there and back, 64 in flight",
                        .unit = "ns",
                        .ours = {ours().name, {"async_run", time_async_run}},
                        .references = {{"asio", {"asio::post", time_asio_post}, 0, true}},
                        .target = ratio_of(2),
                        .headline = "Asio round trip, 64 in flight"});
}

}  // namespace perf
