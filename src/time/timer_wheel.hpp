#pragma once

#include "platform/clock.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace bulkhead::detail {

struct alignas(32) Timer {  // Within one cache line.
  [[nodiscard]] bool scheduled() const noexcept { return link != nullptr; }

  Timer* next_timer = nullptr;
  Timer** link = nullptr;  ///< What points to this timer.
  std::uint64_t tick = 0;
  const void* further = nullptr;  ///< A later timer in its slot, only to prefetch: it may be gone.
};

/// A hierarchical timing wheel for one thread at a time. It never allocates, adds and cancels in
/// constant time, and moves a timer at most once for each level, however many there are.
///
/// A timer sits at the level of the highest digit in which its tick differs from the cursor.
class TimerWheel {
 public:
  /// A tick is 4 µs, which is less than a wake-up takes. For a manual clock it is 1 ns.
  explicit TimerWheel(const Clock& clock = {}) noexcept : tick_shift_(clock.is_manual() ? 0 : 12) {}

  /// Of a timer that is scheduled.
  [[nodiscard]] bool is_due(const Timer& timer, Nanos time) const noexcept {
    return timer.tick <= static_cast<std::uint64_t>(time) >> tick_shift_;
  }

  void schedule(Timer& timer, Nanos due) noexcept {
    cancel(timer);
    // Rounded up: a timer is never early.
    timer.tick = (static_cast<std::uint64_t>(std::max<Nanos>(due, 0)) + (1U << tick_shift_) - 1) >>
                 tick_shift_;
    place(timer);
  }

  static void cancel(Timer& timer) noexcept {
    if (timer.scheduled()) {
      if (timer.next_timer != nullptr) {
        timer.next_timer->link = timer.link;
      }
      *std::exchange(timer.link, nullptr) = timer.next_timer;
    }
  }

  /// Removes and returns a timer that is due at `time`. Each timer that it returns or moves takes
  /// one from `budget`, and it gives null when that runs out.
  ///
  /// While every call says `keeps_order`, the timers of one tick come in the order in which they
  /// were scheduled. That moves each twice as often.
  Timer* pop_due(Nanos time, int& budget, bool keeps_order = false) noexcept {
    const auto present = static_cast<std::uint64_t>(time) >> tick_shift_;
    while (budget > 0) {
      if (Timer* timer = reversing_) {
        --budget;
        __builtin_prefetch(timer->further, 1);
        cancel(*timer);
        push_front(descending_, *timer, prefetch_hops);
        continue;
      }
      if (Timer* timer = descending_) {
        --budget;
        __builtin_prefetch(timer->further, 1);
        cancel(*timer);
        if (timer->tick <= cursor_) {
          return timer;
        }
        place(*timer);
        continue;
      }
      const Slot slot = earliest();
      if (slot.timers == nullptr || slot.start > present) {
        cursor_ = std::max(cursor_, present);
        return nullptr;
      }
      cursor_ = slot.start;
      Timer*& reached = keeps_order ? reversing_ : descending_;
      reached = std::exchange(*slot.timers, nullptr);
      reached->link = &reached;
    }
    return nullptr;
  }

  /// When to call `pop_due` next: as the first timer is due, or earlier if many need sorting.
  Nanos next_work() noexcept {
    if (descending_ != nullptr || reversing_ != nullptr) {
      return 0;
    }
    const Slot slot = earliest();
    const std::uint64_t tick = slot.timers != nullptr ? first_tick(slot) : never;
    return tick > std::uint64_t{never} >> tick_shift_ ? never
                                                      : static_cast<Nanos>(tick << tick_shift_);
  }

 private:
  // Wider levels would mean fewer moves, but every lane has a wheel.
  static constexpr unsigned digit_bits = 4;
  static constexpr unsigned slots = 1U << digit_bits;
  static constexpr unsigned levels = 16;
  static constexpr unsigned prefetch_hops = 6;
  // Reading this many costs less than waking up only to move them down a level.
  static constexpr unsigned most_to_scan = 64;

  struct Slot {
    Timer** timers = nullptr;
    std::uint64_t start = 0;
  };

  void place(Timer& timer) noexcept {
    const std::uint64_t tick = std::max(timer.tick, cursor_);
    const unsigned level = (std::bit_width((tick ^ cursor_) | 1) - 1) / digit_bits;
    const unsigned digit = (tick >> (level * digit_bits)) % slots;
    push_front(wheel_[level][digit], timer, level > 0 ? prefetch_hops : 0);
    maybe_used_[level] |= 1U << digit;
  }

  static void push_front(Timer*& first, Timer& timer, unsigned hops) noexcept {
    timer.next_timer = std::exchange(first, &timer);
    timer.link = &first;
    if (timer.next_timer != nullptr) {
      timer.next_timer->link = &timer.next_timer;
    }
    // Those were placed lately, so they are in the cache now, as they will not be when it is due.
    const Timer* further = &timer;
    for (; hops > 0 && further->next_timer != nullptr; --hops) {
      further = further->next_timer;
    }
    timer.further = further;
  }

  static std::uint64_t first_tick(const Slot& slot) noexcept {
    std::uint64_t first = never;
    unsigned seen = 0;
    for (const Timer* timer = *slot.timers; timer != nullptr; timer = timer->next_timer) {
      if (timer->tick <= slot.start || ++seen > most_to_scan) {
        return slot.start;
      }
      first = std::min(first, timer->tick);
    }
    return first;
  }

  Slot earliest() noexcept {
    for (unsigned level = 0; level < levels; ++level) {
      for (std::uint16_t& used = maybe_used_[level]; used != 0; used &= used - 1) {
        const std::uint64_t digit = std::countr_zero(used);
        if (wheel_[level][digit] != nullptr) {
          const unsigned below = level * digit_bits;
          return {&wheel_[level][digit], ((cursor_ >> below) / slots * slots + digit) << below};
        }
      }
    }
    return {};
  }

  unsigned tick_shift_;
  std::uint64_t cursor_ = 0;
  Timer* descending_ = nullptr;  // The slot that the cursor has just reached.
  Timer* reversing_ = nullptr;   // The same, while it is still newest first.
  std::array<std::uint16_t, levels> maybe_used_{};
  std::array<std::array<Timer*, slots>, levels> wheel_{};
};

}  // namespace bulkhead::detail
