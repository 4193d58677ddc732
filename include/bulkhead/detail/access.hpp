#pragma once

#include <utility>

namespace bulkhead::detail {

/// Lets the library call the private constructors of its public classes.
struct Access {
  template <class T, class... Arguments>
  static T make(Arguments&&... arguments) noexcept {
    return T(std::forward<Arguments>(arguments)...);
  }
};

}  // namespace bulkhead::detail
