#pragma once

#include <gtest/gtest.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <functional>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "waiting.hpp"

// Starting threads for a test, and seeing the process's threads as Linux does.
namespace bulkhead::test {

/// Runs `body(0)` to `body(count - 1)` on as many threads, which start together, and joins them.
inline void race(int count, const std::function<void(int)>& body) {
  std::atomic<int> missing = count;
  std::vector<std::jthread> threads;
  threads.reserve(static_cast<std::size_t>(count));
  for (int index = 0; index < count; ++index) {
    threads.emplace_back([&, index] {
      --missing;
      while (missing > 0) {
        std::this_thread::yield();
      }
      body(index);
    });
  }
}

/// A field of the thread's status file, or "" if the thread has gone.
inline std::string thread_status(pid_t thread, const std::string& field) {
  std::ifstream file("/proc/self/task/" + std::to_string(thread) + "/status");
  const std::string prefix = field + ":\t";
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(prefix)) {
      return line.substr(prefix.size());
    }
  }
  return "";
}

inline bool is_asleep(pid_t thread) { return thread_status(thread, "State").starts_with('S'); }

/// It changes whenever the thread has woken and gone back to sleep.
inline std::string sleep_count(pid_t thread) {
  return thread_status(thread, "voluntary_ctxt_switches");
}

/// Knows which threads have started since it was made.
class NewThreads {
 public:
  NewThreads() {
    std::thread([] {}).join();  // A sanitizer starts a thread of its own beside the first.
    old_ = all();
  }

  [[nodiscard]] std::set<pid_t> alive() const {
    std::set<pid_t> threads = all();
    std::erase_if(threads, [this](pid_t thread) { return old_.contains(thread); });
    return threads;
  }

  [[nodiscard]] bool fall_asleep() const {
    return eventually([this] { return std::ranges::all_of(alive(), is_asleep); });
  }

  /// Linux lists a thread for a moment after it is joined.
  [[nodiscard]] bool end() const {
    return eventually([this] { return alive().empty(); });
  }

 private:
  static std::set<pid_t> all() {
    std::set<pid_t> threads;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task")) {
      threads.insert(std::stoi(entry.path().filename()));
    }
    return threads;
  }

  std::set<pid_t> old_;
};

/// Makes a call that must block on a thread of its own. The constructor returns once it sleeps.
class BlockedCall {
 public:
  explicit BlockedCall(std::function<void()> call)
      : thread_([this, call = std::move(call)] {
          id_ = gettid();
          call();
          returned_ = true;
        }) {
    EXPECT_TRUE(blocks()) << "the call did not block";
  }

  [[nodiscard]] bool returned() const { return returned_; }
  void join() { thread_.join(); }

  /// Interrupts the call with a signal. True if it went back to sleep.
  [[nodiscard]] bool survives(int signal) {
    const std::string before = sleep_count(id_);
    pthread_kill(thread_.native_handle(), signal);
    return eventually([&] { return returned_ || sleep_count(id_) != before; }) && blocks();
  }

 private:
  /// The same sleep must be seen twice: a thread also sleeps briefly on its way into a wait.
  [[nodiscard]] bool blocks() const {
    std::string seen;
    const bool settled = eventually([&] {
      const std::string before = std::exchange(seen, is_asleep(id_) ? sleep_count(id_) : "");
      return returned_ || (!seen.empty() && seen == before);
    });
    return settled && !returned_;
  }

  std::atomic<pid_t> id_ = 0;
  std::atomic<bool> returned_ = false;
  std::jthread thread_;
};

inline std::size_t stack_size_here() {
  pthread_attr_t attributes;
  std::size_t size = 0;
  pthread_getattr_np(pthread_self(), &attributes);
  pthread_attr_getstacksize(&attributes, &size);
  pthread_attr_destroy(&attributes);
  return size;
}

}  // namespace bulkhead::test
