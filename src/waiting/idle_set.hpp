#pragma once

#include "platform/sync.hpp"

#include <array>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace bulkhead::detail {

/// The idle workers of one lane, or the idle shared workers. Each has a futex of its own.
///
/// SLEEP AND WAKE. A producer publishes its work and then looks here. A worker that runs out of
/// work says so here and then looks for work. Both steps are sequentially consistent, so one of
/// them sees the other. A worker that leaves the set takes one task, and acts as a producer for
/// what is left before it runs that task.
///
/// A producer wakes nobody if a worker is searching or was woken. But such a worker may be waiting
/// for a CPU, for as long as a scheduler slice. So it is trusted only for `trust_time`, and after
/// that the next producer wakes another: the one that parked last, whose cache is warmest.
///
/// A producer marks a worker `woken` only after its system call. Marking first would save a call
/// now and then, but a producer frozen after its mark would suppress the wake-ups of others.
class IdleSet {
 public:
  enum class Outcome : std::uint8_t {
    all_idle_will_look,  ///< A worker will look for the work soon, and none is left parked.
    one_will_look,       ///< A worker will look for the work soon, and others stay parked.
    none_will_look,      ///< Every worker is busy, or is late to get up.
  };

  explicit IdleSet(std::size_t workers)
      : size_(workers), lines_((workers + slots_per_line - 1) / slots_per_line) {}

  // For producers, after they have published.

  /// False if nobody is idle, or if no more are idle than `set_threshold` allows.
  [[nodiscard, gnu::always_inline]] bool exceeds_threshold() const noexcept {
    const std::uint32_t counts = counts_.load();
    return counts % one_threshold > counts / one_threshold;
  }

  /// Sees that an idle worker will look for work. With `trusts_for_ever`, a worker that is
  /// searching or was woken is relied on however late it is, and the clock is read only for a
  /// wake-up.
  Outcome wake_one(bool trusts_for_ever) noexcept;

  /// About how many wake-ups the calling thread has just made with nothing but posts in between, in
  /// any sets.
  static unsigned wakes_in_a_row() noexcept;

  /// Remembers the caller's CPU. A worker that spun there would keep the submitter from running.
  void note_submitter() noexcept {
    if (const int cpu = current_cpu(); cpu != submitter_cpu()) {
      submitter_cpu_.store(cpu, relaxed);
    }
  }
  [[nodiscard]] int submitter_cpu() const noexcept { return submitter_cpu_.load(relaxed); }

  /// How many workers may stay idle beside work. Whoever raises it answers for that work.
  void set_threshold(std::uint32_t idle_workers) noexcept;

  /// Whether a worker is searching, or was woken and has yet to get up.
  [[nodiscard]] bool has_searcher() const noexcept;
  /// A number that changes whenever a worker starts or stops being idle.
  [[nodiscard]] std::uint32_t activity() const noexcept;

  /// Makes every parked worker test its condition again.
  void wake_all() noexcept;

  // For the worker of that index.

  /// From busy to searching. Producers see a searcher that is not `counted` only if others are
  /// idle, and in return it leaves their cache line alone.
  void begin_search(std::size_t worker, Nanos time, bool counted) noexcept {
    enter(slot(worker), searching, time, counted);
  }

  /// From busy to parked, or from a counted search. It sleeps unless `ready()`, and may return
  /// early. Gives how long after `time` it was signalled, or `never` if it was not.
  template <class Ready>
  Nanos park(std::size_t worker, Nanos time, Nanos until, Ready ready) noexcept {
    Slot& own = slot(worker);
    const std::uint32_t word = enter(own, parked, time, own.word.load(relaxed) % epoch == busy);
    if (!ready()) {
      futex_wait(own.word.address(), word, until);
    }
    return own.word.load() == word ? never : elapsed(stamp(time), own.since.load(relaxed));
  }

  /// Back to busy. The worker must then look for work.
  void leave(std::size_t worker, bool counted) noexcept {
    Slot& own = slot(worker);
    const std::uint32_t word = own.word.load(relaxed);
    assert(word % epoch != busy);
    own.word.store(word - word % epoch + busy);
    if (counted) {
      [[maybe_unused]] const std::uint32_t before = counts_.fetch_sub(1);
      assert(before % one_threshold > 0);
    }
  }

 private:
  // A few wake-ups' time. A worker that has not come by then is waiting for a CPU.
  static constexpr Nanos trust_time = 20 * microsecond;

  // A slot's word is | epoch: 29 bits | state: 3 bits |. Its worker starts a new epoch each time
  // that it enters a state, so a slow producer cannot mark a later sleep as woken.
  enum State : std::uint32_t { busy, searching, parked, signalled, woken };
  static constexpr std::uint32_t epoch = 8;

  struct Slot {
    Atomic<std::uint32_t> word;
    Atomic<std::uint32_t> since;  // When it entered its state. Only a hint, and it wraps.
  };
  static constexpr std::size_t slots_per_line = 8;
  struct alignas(cache_line) Line {
    std::array<Slot, slots_per_line> slots;
  };

  static constexpr unsigned stamp_shift = 8;
  static std::uint32_t stamp(Nanos time) noexcept {
    return static_cast<std::uint32_t>(time >> stamp_shift);
  }
  static Nanos elapsed(std::uint32_t from, std::uint32_t to) noexcept {
    return Nanos{static_cast<std::int32_t>(to - from)} * (1 << stamp_shift);
  }

  Slot& slot(std::size_t worker) noexcept {
    return lines_[worker / slots_per_line].slots[worker % slots_per_line];
  }
  [[nodiscard]] std::uint32_t word_of(std::size_t worker) const noexcept {
    return lines_[worker / slots_per_line].slots[worker % slots_per_line].word.load();
  }

  std::uint32_t enter(Slot& own, State state, Nanos time, bool counts) noexcept {
    const std::uint32_t old = own.word.load(relaxed);
    assert(old % epoch == busy || old % epoch == searching);
    const std::uint32_t word = old - old % epoch + epoch + state;
    own.since.store(stamp(time), relaxed);
    own.word.store(word);
    if (counts) {
      counts_.fetch_add(1);
    }
    return word;
  }

  static void wake(Slot& sleeper, std::uint32_t word, Nanos time) noexcept;

  // | threshold: 16 bits | idle workers: 16 bits |
  static constexpr std::uint32_t one_threshold = 1 << 16;
  Atomic<std::uint32_t> counts_;
  Atomic<int> submitter_cpu_{-1};
  std::size_t size_;
  std::vector<Line> lines_;
};

}  // namespace bulkhead::detail
