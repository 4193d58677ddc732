#pragma once

#include <utility>

namespace bulkhead::detail {

/// Lets the library reach the private members of its public classes.
struct Access {
  template <class T, class... Arguments>
  static T make(Arguments&&... arguments) noexcept {
    return T(std::forward<Arguments>(arguments)...);
  }

  template <class Lane>
  static auto* state_of(const Lane& lane) noexcept {
    return lane.lane_;
  }

  template <class Future>
  static auto origin_of(const Future& future) noexcept {
    return future.origin_;
  }
};

}  // namespace bulkhead::detail
