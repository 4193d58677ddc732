#pragma once

#include "fair/key_rules.hpp"
#include "platform/sync.hpp"

#include <bit>
#include <cstdint>

namespace bulkhead::detail {

/// The options of a lane that can change while it runs, checked and with the defaults filled in.
struct LiveOptions {
  int max_concurrency = 1;
  int queue_capacity = 0;
  Nanos max_wait = never;
  bool is_fair = false;
  KeyRules key_rules{};
  Nanos target_wait = never;
  int min_concurrency = 0;  ///< 0 if the lane does not find its own limit.
  std::uint64_t max_bytes = ~std::uint64_t{0};
};

/// A lane's `LiveOptions`, for readers that take no lock. The holder of the lane's lock writes
/// them. The limits that the queue enforces at the moment are its `LaneLimits`, and may be lower.
class LaneSettings {
 public:
  /// `is_never_plain` says that the executor's own options make every task need more.
  explicit LaneSettings(bool is_never_plain) noexcept : is_never_plain_(is_never_plain) {}

  /// Whether a task with no options of its own is plain.
  [[nodiscard]] bool has_plain_tasks() const noexcept { return has_plain_tasks_.load(relaxed); }

  [[nodiscard]] int max_concurrency() const noexcept { return max_concurrency_.load(relaxed); }
  [[nodiscard]] int queue_capacity() const noexcept { return queue_capacity_.load(relaxed); }
  [[nodiscard]] Nanos max_wait() const noexcept { return max_wait_.load(relaxed); }
  [[nodiscard]] bool is_fair() const noexcept { return is_fair_.load(relaxed); }
  [[nodiscard]] KeyRules key_rules() const noexcept {
    return std::bit_cast<KeyRules>(key_rules_.load(relaxed));
  }
  [[nodiscard]] Nanos target_wait() const noexcept { return target_wait_.load(relaxed); }
  [[nodiscard]] int min_concurrency() const noexcept { return min_concurrency_.load(relaxed); }
  [[nodiscard]] bool finds_own_limit() const noexcept { return min_concurrency() != 0; }

  [[nodiscard]] LiveOptions get() const noexcept {
    return {max_concurrency(), queue_capacity(), max_wait(),        is_fair(),
            key_rules(),       target_wait(),    min_concurrency(), max_bytes_.load(relaxed)};
  }

  void set(const LiveOptions& options) noexcept {
    max_concurrency_.store(options.max_concurrency, relaxed);
    queue_capacity_.store(options.queue_capacity, relaxed);
    max_wait_.store(options.max_wait, relaxed);
    is_fair_.store(options.is_fair, relaxed);
    key_rules_.store(std::bit_cast<std::uint64_t>(options.key_rules), relaxed);
    target_wait_.store(options.target_wait, relaxed);
    min_concurrency_.store(options.min_concurrency, relaxed);
    max_bytes_.store(options.max_bytes, relaxed);
    has_plain_tasks_.store(!is_never_plain_ && options.max_wait == never && !options.is_fair &&
                               options.target_wait == never && options.min_concurrency == 0,
                           relaxed);
  }

 private:
  Atomic<bool> has_plain_tasks_;
  Atomic<bool> is_fair_;
  const bool is_never_plain_;
  Atomic<int> max_concurrency_;
  Atomic<int> queue_capacity_;
  Atomic<int> min_concurrency_;
  Atomic<Nanos> max_wait_;
  Atomic<std::uint64_t> key_rules_;
  Atomic<Nanos> target_wait_;
  Atomic<std::uint64_t> max_bytes_;
};

}  // namespace bulkhead::detail
