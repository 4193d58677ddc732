// Passes plain memory through every kind of hand-off. Under ThreadSanitizer, each one that the
// library fails to announce is a report.
#include <bulkhead/bulkhead.hpp>

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "expect.hpp"

namespace {

using bulkhead::Reason;
using namespace std::chrono_literals;

constexpr int rounds = 1000;  // Enough for records to be recycled between threads.
constexpr int threads = 3;

template <class R>
Reason reason_of(bulkhead::Future<R> future) {
  try {
    static_cast<void>(future.get());
    return Reason::none;
  } catch (const bulkhead::Error& error) {
    expect(!error.lane().empty(), "an error names its lane");
    return error.reason();
  }
}

void on_several_threads(const std::function<void()>& round) {
  std::vector<std::jthread> callers;
  callers.reserve(threads);
  for (int i = 0; i < threads; ++i) {
    callers.emplace_back([&] {
      for (int done = 0; done < rounds; ++done) {
        round();
      }
    });
  }
}

void post_and_drain() {
  bulkhead::Executor executor({.partitions = 2});
  std::size_t letters = 0;
  on_several_threads([&] {
    auto task = [&letters, text = std::string(100, 'x')] { letters += text.size(); };
    expect(static_cast<bool>(executor.post("key", task, {.wait_for_room = 1h})), "room is found");
  });
  executor.drain();
  expect(letters == std::size_t{100} * threads * rounds, "drain shows what the tasks wrote");
}

void run_and_get() {
  bulkhead::Executor executor({.partitions = 1, .each = {.max_concurrency = threads}});
  on_several_threads([&] {
    int value = 1;
    const auto doubled = executor.run([&] { return std::make_unique<int>(++value * 2); }).get();
    expect(value == 2 && *doubled == 4, "get shows the result and what the task wrote");
  });
  expect(executor.stats().lanes[0].completed == threads * rounds, "every task is counted");
}

void shared_workers_take_turns() {
  bulkhead::Executor executor({.partitions = 1, .each = {.workers = 0}, .shared_workers = 3});
  int count = 0;
  on_several_threads([&] { executor.run([&] { ++count; }).get(); });
  expect(count == threads * rounds, "tasks of one slot see each other's writes");
}

void throwing_tasks() {
  std::string reported;
  bulkhead::Executor executor(
      {.partitions = 1, .on_error = [&](const bulkhead::Failure& bad) { reported = bad.lane; }});
  on_several_threads([&] {
    std::string message;
    try {
      executor.run([] { throw std::runtime_error("broken"); }).get();
    } catch (const std::runtime_error& error) {
      message = error.what();
    }
    expect(message == "broken", "get rethrows");
  });
  expect(static_cast<bool>(executor.post([] { throw std::runtime_error("broken"); })), "accepted");
  executor.drain();
  expect(reported == "partition-0", "on_error is told");
}

void callbacks() {
  bulkhead::Executor executor({.partitions = 1});
  for (int round = 0; round < rounds; ++round) {
    int seen = -1;
    executor.run([round] { return round; }).on_done([&](auto done) { seen = done.get(); });
    executor.drain();
    expect(seen == round, "drain shows what the callback wrote");
  }
}

void cancellation_and_expiry() {
  bulkhead::Executor executor({.partitions = 1});
  const bulkhead::Lane lane = executor.lane(0);
  const auto held = lane.try_acquire();
  expect(held.has_value(), "an idle lane gives a permit");
  for (int round = 0; round < 50; ++round) {
    const std::stop_source source;
    auto cancelled = lane.run([text = std::string(100, 'x')] {}, {.stop = source.get_token()});
    const std::jthread canceller([&] { source.request_stop(); });
    expect(reason_of(std::move(cancelled)) == Reason::cancelled, "a stop cancels");
    auto expired = lane.run([text = std::string(100, 'x')] {}, {.max_wait = 200us});
    expect(reason_of(std::move(expired)) == Reason::expired, "a wait expires");
  }
}

void a_task_outlives_its_stop_source() {
  bulkhead::Executor executor({.partitions = 1});
  std::atomic<bool> source_is_gone = false;  // Relaxed, so that it orders nothing.
  const auto ahead = executor.run([&] {
    while (!source_is_gone.load(std::memory_order_relaxed)) {
      std::this_thread::yield();
    }
  });
  const auto behind = executor.run([] {}, {.stop = std::stop_source().get_token()});
  source_is_gone.store(true, std::memory_order_relaxed);
  expect(behind.wait_for(1h), "it runs");
  executor.drain();
}

void timeouts() {
  bulkhead::Executor executor({.partitions = 1});
  int finished = 0;
  for (int round = 0; round < 50; ++round) {
    auto overrun = [&](const std::stop_token& token) {
      while (!token.stop_requested()) {
        std::this_thread::yield();
      }
      ++finished;
    };
    expect(reason_of(executor.run(overrun, {.timeout = 200us})) == Reason::timed_out, "a timeout");
  }
  executor.drain();
  expect(finished == 50, "drain waits for bodies that overran");
}

void permits() {
  const bulkhead::Executor executor({.partitions = 1});
  const bulkhead::Lane lane = executor.lane(0);
  int count = 0;
  on_several_threads([&] {
    const bulkhead::Permit permit = lane.acquire().get();
    ++count;
  });
  expect(count == threads * rounds, "the only permit excludes other holders");
}

}  // namespace

int main() {
  post_and_drain();
  run_and_get();
  shared_workers_take_turns();
  throwing_tasks();
  callbacks();
  cancellation_and_expiry();
  a_task_outlives_its_stop_source();
  timeouts();
  permits();
}
