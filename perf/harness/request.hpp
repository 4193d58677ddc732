#pragma once

#include "harness/clock.hpp"

#include <sys/prctl.h>

#include <atomic>
#include <cstddef>
#include <stop_token>
#include <string>
#include <thread>

namespace perf {

/// Ends the calling thread's sleeps on time, as an arriving packet would, and not 50 µs late.
inline void remove_timer_slack() {
  require(prctl(PR_SET_TIMERSLACK, 1UL) == 0, "cannot set the timer slack");
}

/// Returns the CPU time that the sleep took.
inline Nanoseconds sleep_until(Clock::time_point when) {
  const Nanoseconds before = cpu_time(CLOCK_THREAD_CPUTIME_ID);
  std::this_thread::sleep_until(when);
  return cpu_time(CLOCK_THREAD_CPUTIME_ID) - before;
}

struct Connection {
  std::string key;
  std::stop_source stop;
};

/// One arrival at a server. Its task fills in the last three fields.
struct alignas(64) Request {
  Clock::time_point due;
  std::size_t lane = 0;
  const Connection* connection = nullptr;
  Nanoseconds work{};
  bool blocks = false;  ///< The task sleeps for `work`, and does not compute.

  std::atomic<bool> done = false;
  Nanoseconds wait{};
  Nanoseconds cpu{};

  [[nodiscard]] Clock::time_point deadline() const { return due + std::chrono::seconds(10); }
};

/// A request's task.
struct Serve {
  Request* request;

  void operator()() const {
    const auto start = Clock::now();
    request->wait = start - request->due;
    request->cpu = request->blocks ? sleep_until(start + request->work) : compute(request->work);
    request->done.store(true, std::memory_order_release);
  }
};

}  // namespace perf
