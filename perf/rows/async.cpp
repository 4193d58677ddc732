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

  void run(std::int64_t count) {
    constexpr int in_flight = 64;
    unsent_ = count;
    loop_([this] {
      for (int i = 0; i < in_flight; ++i) {
        request();
      }
    });
    require(unsent_ == 0, "the loop ended early");
  }

 private:
  void request() {
    if (unsent_ == 0) {
      return;
    }
    const int value = static_cast<int>(--unsent_ % 1024);
    send_(value, [this, expected = value + 1](int result) {
      require(result == expected, "a reply had the wrong value");
      request();
    });
  }

  Loop loop_;
  Send send_;
  std::int64_t unsent_ = 0;
};

template <class Send>
void time_requests(Loop loop, State& state, Send send) {
  Requests requests(std::move(loop), send);
  warm_up([&] { requests.run(1024); });
  while (state.KeepRunningBatch(state.max_iterations)) {
    requests.run(state.max_iterations);
  }
}

Loop running(asio::io_context& context) {
  return [&context](const Job& start) {
    start();
    context.restart();
    context.run();
  };
}

void time_async_run(State& state) {
  asio::io_context loop(1);
  const bulkhead::Executor executor({.partitions = 1});
  const bulkhead::Lane lane = executor.lane(0);
  time_requests(running(loop), state, [&](int value, auto reply) {
    const auto handler = [reply](const std::exception_ptr& /*error*/, int sum) { reply(sum); };
    bulkhead::asio::async_run(
        lane, [value] { return value + 1; }, asio::bind_executor(loop, handler));
  });
}

/// Each request keeps the loop alive, as `async_run` does.
void time_asio_post(State& state) {
  asio::io_context loop(1);
  asio::thread_pool pool(1);
  time_requests(running(loop), state, [&](int value, auto reply) {
    asio::post(pool, [work = asio::make_work_guard(loop), value, reply] {
      asio::post(work.get_executor(), [reply, sum = value + 1] { reply(sum); });
    });
  });
}

void time_completion_queue(State& state) {
  bulkhead::CompletionQueue completions;
  const bulkhead::Executor executor({.partitions = 1});
  const auto loop = [&](const Job& start) {
    for (start(); completions.outstanding() > 0; completions.run_ready()) {
      pollfd readable{.fd = completions.fd(), .events = POLLIN, .revents = 0};
      poll(&readable, 1, -1);
    }
  };
  time_requests(loop, state, [&](int value, auto reply) {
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

void time_co_await(State& state) {
  const bulkhead::Executor executor({.partitions = 1});
  time_requests(running(executor), state, [&](int value, auto reply) {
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

void time_co_await_across(State& state) {
  const bulkhead::Executor executor({.partitions = 2});
  const bulkhead::Lane home = executor.lane(0);
  const bulkhead::Lane away = executor.lane(1);
  time_requests(running(executor), state, [&](int value, auto reply) {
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

void time_asio_co_await(State& state) {
  asio::io_context worker(1);
  time_requests(running(worker), state, [&](int value, auto reply) {
    sum_on_pool<asio::io_context>({&worker}, value, reply);
  });
}

/// The very coroutine that Asio runs, with no future.
void time_hop(State& state) {
  const bulkhead::Executor executor({.partitions = 1});
  const bulkhead::Lane lane = executor.lane(0);
  time_requests(running(executor), state, [&](int value, auto reply) {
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

void time_asio_co_await_across(State& state) {
  asio::io_context home(1);
  asio::thread_pool away(1);
  time_requests(running(home), state,
                [&](int value, auto reply) { sum_and_return({&away}, {&home}, value, reply); });
}

}  // namespace

void add_async_rows() {
  add_timed("async/async_run/bulkhead", time_async_run);
  add_timed("async/async_run/asio", time_asio_post);
  add_timed("async/CompletionQueue/bulkhead", time_completion_queue);
  add_timed("async/CompletionQueue/asio", time_asio_post);
  add_timed("async/co_await/bulkhead", time_co_await);
  add_timed("async/co_await/asio", time_asio_co_await);
  add_timed("async/co_await,bare-hop/bulkhead", time_hop);
  add_timed("async/co_await,bare-hop/asio", time_asio_co_await);
  add_timed("async/co_await,other-lane/bulkhead", time_co_await_across);
  add_timed("async/co_await,other-lane/asio", time_asio_co_await_across);
}

}  // namespace perf
