#pragma once

#include <bulkhead/detail/access.hpp>
#include <bulkhead/detail/export.hpp>

#include <cstdint>
#include <utility>

namespace bulkhead {

namespace detail {
class LaneState;
struct TaskControl;

/// Which slots a permit holds.
struct Grant {
  LaneState* lane = nullptr;
  TaskControl* control = nullptr;  // Only if it has a time limit, a key in a fair lane, or bytes.
  std::uint64_t ticket = 0;        // Only if the permit's entry may still be in the lane's ring.
  int weight = 0;
};

/// Empties `grant` before it runs any callback.
BULKHEAD_API void release(Grant& grant) noexcept;
}  // namespace detail

/// Slots of a lane, held with no thread: for asynchronous I/O. It counts as an active task.
///
/// It may be moved to, and released on, any thread. Releasing it after a timeout took its slots
/// back, or after the executor has gone, is harmless.
class [[nodiscard]] Permit {
 public:
  /// Holds nothing.
  Permit() noexcept = default;
  Permit(Permit&& other) noexcept : grant_(std::exchange(other.grant_, {})) {}

  Permit& operator=(Permit&& other) noexcept {
    Permit incoming(std::move(other));
    std::swap(grant_, incoming.grant_);
    return *this;
  }

  ~Permit() { release(); }

  /// Frees the slots, and may run the callbacks of permits that waited for them. Repeatable.
  void release() noexcept {
    if (grant_.lane != nullptr) {
      detail::release(grant_);
    }
  }

 private:
  friend struct detail::Access;

  explicit Permit(detail::Grant grant) noexcept : grant_(grant) {}

  detail::Grant grant_;
};

}  // namespace bulkhead
