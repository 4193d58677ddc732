#pragma once

#include <bulkhead/testing.hpp>

#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <vector>

#include "support/rig.hpp"

namespace bulkhead::test {

inline Options one_fair_lane(int slots, int places, KeyLimits per_key = {}) {
  return {.lanes = {{.name = "db",
                     .max_concurrency = slots,
                     .queue_capacity = places,
                     .fair = true,
                     .per_key = per_key}},
          .on_error = ignore_failure};
}

/// Refills a drained lane with new keys, which finds any slot, place or key that was leaked.
inline void expect_as_new(const Lane& lane) {
  EXPECT_TRUE(lane.keys().empty());
  const int bound = lane.max_concurrency() + lane.queue_capacity();
  const Gate gate;
  int accepted = 0;
  while (accepted <= bound && lane.post(accepted, gate.task())) {
    ++accepted;
  }
  EXPECT_EQ(accepted, bound);
  gate.open();
  lane.drain();
}

}  // namespace bulkhead::test
