#pragma once

#include "platform/sync.hpp"
#include "results/task_name.hpp"

#include <bulkhead/key.hpp>
#include <bulkhead/stats.hpp>

#include <unistd.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace bulkhead::detail {

/// What one thread of an executor is doing, for readers of stats. Only that thread writes it.
class Activity {
 public:
  enum class Kind : std::uint8_t { idle, task, callback };

  struct Reading {
    Kind kind;
    std::size_t lane;
    std::uint64_t serial;  ///< Changes with each task or callback.
    Nanos since;           ///< 0 if the thread did not read the clock.
  };

  void set_thread() noexcept { thread_id_.store(gettid(), relaxed); }
  void set_lane(std::size_t lane) noexcept { lane_.store(lane, relaxed); }

  [[gnu::always_inline]] void begin(Kind kind) noexcept {
    word_.store((word_.load(relaxed) | kind_mask) + 1 + static_cast<std::uint64_t>(kind), relaxed);
  }

  /// Gives the current task or callback its starting time.
  void set_start(Nanos time) noexcept {
    since_.store(time, relaxed);
    timed_word_.store(word_.load(relaxed), releasing);  // Pairs with the acquire in read().
  }

  /// Gives the current task or callback its name, which is copied because its record may be freed
  /// while a reader looks. `named_word_` works as a sequence lock.
  void set_name(TaskName name) noexcept {
    if (name.empty()) {
      return;
    }
    named_word_.store(0, relaxed);
    for (std::size_t at = 0; at < name.key.size(); at += sizeof(std::uint64_t)) {
      std::uint64_t word = 0;
      name.key.copy(reinterpret_cast<char*>(&word), sizeof(word), at);
      key_[at / sizeof(word)].store(word, releasing);
    }
    key_size_.store(name.key.size(), releasing);
    label_.store(name.label, releasing);
    named_word_.store(word_.load(relaxed), releasing);
  }

  /// Fills in the thread, and the name if the thread is still at `serial`.
  void describe(std::uint64_t serial, RunningTask& task) const {
    task.thread_id = thread_id_.load(relaxed);
    if (named_word_.load(acquiring) != serial) {
      return;
    }
    std::array<std::uint64_t, max_key_bytes / sizeof(std::uint64_t)> words{};
    for (std::size_t index = 0; index < words.size(); ++index) {
      words[index] = key_[index].load(acquiring);
    }
    const std::size_t size = key_size_.load(acquiring);
    const char* label = label_.load(acquiring);
    if (named_word_.load(relaxed) == serial) {
      task.key.assign(reinterpret_cast<const char*>(words.data()), size);
      task.label = label != nullptr ? label : "";
    }
  }

  [[nodiscard]] Reading read() const noexcept {
    const std::uint64_t word = word_.load(relaxed);
    const bool is_timed = timed_word_.load(acquiring) == word;
    return {static_cast<Kind>(word & kind_mask), lane_.load(relaxed), word,
            is_timed ? since_.load(relaxed) : 0};
  }

 private:
  static constexpr std::uint64_t kind_mask = 3;

  Atomic<std::uint64_t> word_;        // | serial: 62 bits | kind: 2 bits |
  Atomic<std::uint64_t> timed_word_;  // The word that `since_` belongs to.
  Atomic<Nanos> since_;
  Atomic<std::size_t> lane_;
  Atomic<int> thread_id_;
  Atomic<std::uint64_t> named_word_;  // The word that the name belongs to.
  Atomic<const char*> label_;
  Atomic<std::size_t> key_size_;
  std::array<Atomic<std::uint64_t>, max_key_bytes / sizeof(std::uint64_t)> key_;
};

}  // namespace bulkhead::detail
