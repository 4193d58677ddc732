#pragma once

#include "platform/sync.hpp"

namespace bulkhead::detail {

template <class T>
void raise_to(Atomic<T>& highest, T value) noexcept {
  T seen = highest.load(relaxed);
  while (seen < value && !highest.compare_exchange(seen, value, relaxed)) {
  }
}

template <class T>
void lower_to(Atomic<T>& lowest, T value) noexcept {
  T seen = lowest.load();
  while (value < seen && !lowest.compare_exchange(seen, value)) {
  }
}

}  // namespace bulkhead::detail
