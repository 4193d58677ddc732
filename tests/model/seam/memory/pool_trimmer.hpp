#pragma once

#include "platform/clock.hpp"

namespace bulkhead::detail {

/// The model has no record pool, so there is never anything to trim.
class PoolTrimmer {
 public:
  static void attach() noexcept {}
  static void detach() noexcept {}
  static Nanos trim(Nanos /*time*/) noexcept { return never; }
  static bool pool_is_large() noexcept { return false; }

 protected:
  ~PoolTrimmer() = default;

 private:
  virtual void schedule_trim(Nanos due) noexcept = 0;
};

}  // namespace bulkhead::detail
