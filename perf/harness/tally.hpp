#pragma once

#include "harness/clock.hpp"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace perf {

/// Tells one submitter that its burst has run, in the same way for every contender.
///
/// A shared countdown would cost more than a tiny task, so each worker counts on a cache line of
/// its own. Only the last tasks of a burst, one for each lane, also count down. The submitter waits
/// for those without touching the workers' lines, and then checks that the counts add up.
class Tally {
 public:
  /// What a task does. One pointer to it is the task's whole capture.
  struct Step {
    Tally* tally;
    Nanoseconds work;
    bool counts_down;

    void take() const {
      if (work != Nanoseconds()) {
        compute(work);
      }
      tally->count();
      if (counts_down) {
        tally->count_down();
      }
    }
  };

  explicit Tally(Nanoseconds work) : ordinary_{this, work, false}, last_{this, work, true} {}
  Tally(const Tally&) = delete;
  Tally& operator=(const Tally&) = delete;

  [[nodiscard]] const Step* step(bool last) const { return last ? &last_ : &ordinary_; }

  /// Announces `tasks` more steps, of which `last` count down. Call it before they can run.
  void expect(std::size_t tasks, std::size_t last);
  /// Yields, so that it suits more threads than cores, and sleeps if that goes on for long.
  void wait();

 private:
  static constexpr std::size_t max_workers = 512;
  static constexpr std::uint32_t asleep = 1U << 31;

  struct alignas(64) Count {
    std::atomic<std::uint64_t> value{0};
  };

  void count() {
    if (this_worker == max_workers) [[unlikely]] {
      enrol();
    }
    auto& mine = counts_[this_worker].value;
    mine.store(mine.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  }

  /// Gives the calling thread a number that no living thread has.
  static void enrol();
  void count_down();
  [[nodiscard]] std::uint64_t counted() const;

  // One more than the highest number that a living worker has.
  static inline std::atomic<std::size_t> enrolled{0};
  static inline thread_local std::size_t this_worker = max_workers;

  Step ordinary_;
  Step last_;
  std::vector<Count> counts_{max_workers};
  alignas(64) std::atomic<std::uint32_t> awaited_{0};  // With `asleep` as its top bit.
  std::uint64_t expected_ = 0;
};

/// The tiny task.
struct Tick {
  const Tally::Step* step;
  void operator()() const { step->take(); }
};

}  // namespace perf
