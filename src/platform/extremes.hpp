#pragma once

#include "platform/sync.hpp"

namespace bulkhead::detail {

template <class T>
void raise_to(Atomic<T>& highest, T value) noexcept {
  T seen = highest.load(relaxed);
  while (seen < value && !highest.compare_exchange(seen, value, relaxed)) {
  }
}

/// True if this call lowered it.
template <class T>
bool lower_to(Atomic<T>& lowest, T value) noexcept {
  for (T seen = lowest.load(); value < seen;) {
    if (lowest.compare_exchange(seen, value)) {
      return true;
    }
  }
  return false;
}

}  // namespace bulkhead::detail
