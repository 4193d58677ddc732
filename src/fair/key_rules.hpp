#pragma once

#include <cstdint>

namespace bulkhead::detail {

/// What one key has in a fair lane.
struct KeyLoad {
  std::int64_t held = 0;     ///< Slots.
  std::int64_t waiting = 0;  ///< Tasks.
};

/// How much of a fair lane one key may have. The default rules are dynamic thresholds: a key may
/// grow only while it has less than is still free, so some is always left for a key that has
/// nothing.
struct KeyRules {
  static constexpr std::int32_t dynamic = -1;

  std::int32_t slots = dynamic;
  std::int32_t places = dynamic;

  /// It does not ask whether `weight` slots are free.
  [[nodiscard]] bool may_take(std::int64_t held, int weight, std::int64_t free) const noexcept {
    // A key that holds nothing always may, or lowering its limit could strand a heavy task.
    return held == 0 || (slots == dynamic ? held < free : held + weight <= slots);
  }

  /// Whether it may not take `weight`, however many slots are free.
  [[nodiscard]] bool is_at_limit(std::int64_t held, int weight) const noexcept {
    return slots != dynamic && !may_take(held, weight, 0);
  }

  [[nodiscard]] bool may_queue(std::int64_t waiting, std::int64_t free) const noexcept {
    return waiting < (places == dynamic ? free : places);
  }

  [[nodiscard]] bool takes_weight(int weight) const noexcept {
    return slots == dynamic || weight <= slots;
  }
};

}  // namespace bulkhead::detail
