// Results that come back without blocking, from one worker, with 64 requests in flight.
#include "rows/rows.hpp"

#include <asio/bind_executor.hpp>
#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <asio/thread_pool.hpp>
#include <bulkhead/asio.hpp>
#include <bulkhead/completion_queue.hpp>

#include <poll.h>

#include <concepts>
#include <coroutine>
#include <exception>
#include <functional>

namespace perf {
namespace {

using Loop = std::function<void(const Job& start)>;

/// Each reply sends the next request. `Send` has a worker add one to a value and reply on the loop.
template <class Send>
class Requests {
 public:
  /// `loop(start)` calls `start` where replies run, and returns when no request is left.
  Requests(Loop loop, Send send) : loop_(std::move(loop)), send_(send) {}

  /// Nanoseconds for each round trip.
  double run_for(std::chrono::nanoseconds time) {
    constexpr int in_flight = 64;
    const auto start = Clock::now();
    until_ = start + time;
    replies_ = 0;
    ending_ = false;
    loop_([this] {
      for (int i = 0; i < in_flight; ++i) {
        request();
      }
    });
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

  Loop loop_;
  Send send_;
  Clock::time_point until_;
  int replies_ = 0;
  bool ending_ = false;
};

template <class Send>
Readings time_requests(Loop loop, const Effort& effort, Send send) {
  Requests requests(std::move(loop), send);
  requests.run_for(effort.time / 4);
  return {requests.run_for(effort.time)};
}

Loop running(asio::io_context& context) {
  return [&context](const Job& start) {
    start();
    context.restart();
    context.run();
  };
}

Readings time_async_run(const Effort& effort) {
  asio::io_context loop(1);
  const bulkhead::Executor executor({.partitions = 1});
  const bulkhead::Lane lane = executor.lane(0);
  return time_requests(running(loop), effort, [&](int value, auto reply) {
    const auto handler = [reply](const std::exception_ptr& /*error*/, int sum) { reply(sum); };
    bulkhead::asio::async_run(
        lane, [value] { return value + 1; }, asio::bind_executor(loop, handler));
  });
}

/// Each request keeps the loop alive, as `async_run` does.
Readings time_asio_post(const Effort& effort) {
  asio::io_context loop(1);
  asio::thread_pool pool(1);
  return time_requests(running(loop), effort, [&](int value, auto reply) {
    asio::post(pool, [work = asio::make_work_guard(loop), value, reply] {
      asio::post(work.get_executor(), [reply, sum = value + 1] { reply(sum); });
    });
  });
}

Readings time_completion_queue(const Effort& effort) {
  bulkhead::CompletionQueue completions;
  const bulkhead::Executor executor({.partitions = 1});
  const auto loop = [&](const Job& start) {
    for (start(); completions.outstanding() > 0; completions.run_ready()) {
      pollfd readable{.fd = completions.fd(), .events = POLLIN, .revents = 0};
      poll(&readable, 1, -1);
    }
  };
  return time_requests(loop, effort, [&](int value, auto reply) {
    completions.deliver(executor.run([value] { return value + 1; }),
                        [reply](bulkhead::Future<int> sum) { reply(sum.get()); });
  });
}

struct Detached {
  // NOLINTBEGIN(readability-identifier-naming, readability-convert-member-functions-to-static)
  struct promise_type {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
  // NOLINTEND(readability-identifier-naming, readability-convert-member-functions-to-static)
};

template <class Reply>
Detached await_sum(bulkhead::Future<int> sum, Reply reply) {
  reply(co_await sum);
}

/// Replies run on the first lane's worker.
Loop running(const bulkhead::Executor& executor) {
  return [&executor](const Job& start) {
    executor.lane(0).run(start).get();
    executor.drain();
  };
}

Readings time_co_await(const Effort& effort) {
  const bulkhead::Executor executor({.partitions = 1});
  return time_requests(running(executor), effort, [&](int value, auto reply) {
    await_sum(executor.run([value] { return value + 1; }), reply);
  });
}

template <class Reply>
Detached await_sum_and_return(bulkhead::Future<int> future, const bulkhead::Lane& home,
                              Reply reply) {
  const int sum = co_await future;
  bulkhead::Future<void> replied = home.run([&] { reply(sum); });
  co_await replied;
}

Readings time_co_await_across(const Effort& effort) {
  const bulkhead::Executor executor({.partitions = 2});
  const bulkhead::Lane home = executor.lane(0);
  const bulkhead::Lane away = executor.lane(1);
  return time_requests(running(executor), effort, [&](int value, auto reply) {
    await_sum_and_return(away.run([value] { return value + 1; }), home, reply);
  });
}

void resume_on(const bulkhead::Lane& lane, std::coroutine_handle<> coroutine) {
  require(static_cast<bool>(lane.post(coroutine)), "the lane is full");
}

template <std::derived_from<asio::execution_context> Pool>
void resume_on(Pool& pool, std::coroutine_handle<> coroutine) {
  asio::post(pool, coroutine);
}

template <class Pool>
struct OnPool {
  Pool* pool;

  static bool await_ready() { return false; }
  void await_suspend(std::coroutine_handle<> coroutine) const { resume_on(*pool, coroutine); }
  static void await_resume() {}
};

template <class Pool, class Reply>
Detached sum_on_pool(OnPool<Pool> pool, int value, Reply reply) {
  co_await pool;
  reply(value + 1);
}

Readings time_asio_co_await(const Effort& effort) {
  asio::io_context worker(1);
  return time_requests(running(worker), effort, [&](int value, auto reply) {
    sum_on_pool<asio::io_context>({&worker}, value, reply);
  });
}

/// The very coroutine that Asio runs, with no future.
Readings time_hop(const Effort& effort) {
  const bulkhead::Executor executor({.partitions = 1});
  const bulkhead::Lane lane = executor.lane(0);
  return time_requests(running(executor), effort, [&](int value, auto reply) {
    sum_on_pool<const bulkhead::Lane>({&lane}, value, reply);
  });
}

template <class Reply>
Detached sum_and_return(OnPool<asio::thread_pool> away, OnPool<asio::io_context> home, int value,
                        Reply reply) {
  const auto work = asio::make_work_guard(*home.pool);
  co_await away;
  const int sum = value + 1;
  co_await home;
  reply(sum);
}

Readings time_asio_co_await_across(const Effort& effort) {
  asio::io_context home(1);
  asio::thread_pool away(1);
  return time_requests(running(home), effort, [&](int value, auto reply) {
    sum_and_return({&away}, {&home}, value, reply);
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
  suite.rows.push_back({.name = "async/CompletionQueue there and back, 64 in flight",
                        .unit = "ns",
                        .ours = {ours().name, {"CompletionQueue", time_completion_queue}},
                        .references = {{"asio", {"asio::post", time_asio_post}, 0, true}},
                        .target = level});
  suite.rows.push_back({.name = "async/co_await, 64 in flight",
                        .unit = "ns",
                        .ours = {ours().name, {"co_await", time_co_await}},
                        .references = {{"asio", {"asio co_await", time_asio_co_await}, 0, true}},
                        .target = level});
  suite.rows.push_back({.name = "async/co_await of a bare hop, 64 in flight",
                        .unit = "ns",
                        .ours = {ours().name, {"hop", time_hop}},
                        .references = {{"asio", {"asio co_await", time_asio_co_await}, 0, true}},
                        .target = level});
  suite.rows.push_back(
      {.name = "async/co_await on another lane and back, 64 in flight",
       .unit = "ns",
       .ours = {ours().name, {"co_await across", time_co_await_across}},
       .references = {{"asio", {"asio co_await across", time_asio_co_await_across}, 0, true}},
       .target = level});
}

}  // namespace perf
