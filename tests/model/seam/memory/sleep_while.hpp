#pragma once

#include "checker/checker.hpp"

namespace bulkhead::detail {

template <class Condition>
void sleep_while(Condition condition) noexcept {
  while (condition()) {
    model::yield();
  }
}

}  // namespace bulkhead::detail
