#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "support/outcomes.hpp"
#include "support/process.hpp"

// Runs the built `bulkhead` command.
namespace bulkhead::test {

inline Finished command(std::vector<std::string> arguments, std::string_view input = "") {
  arguments.insert(arguments.begin(), {"env", "no_proxy=*", BULKHEAD_CLI});
  return Process(arguments, input).wait();
}

inline void expect_one_line(const Finished& finished, int status, std::string_view cause) {
  EXPECT_EQ(finished.status, status) << finished.err;
  EXPECT_EQ(finished.out, "");
  EXPECT_EQ(std::ranges::count(finished.err, '\n'), 1) << finished.err;
  EXPECT_TRUE(mentions(finished.err, {"bulkhead: ", cause}));
}

/// Its 100 tasks come at once, to a lane with room for 2.
inline constexpr const char* one_burst = R"(duration = "10ms"
grace = "0s"
lanes = [{name = "db", queue_capacity = 1, keys = ["shop"]}]
tenants = [{name = "shop", rate = 10000, burst = 100, arrivals = "even", block = "1m"}]
)";

}  // namespace bulkhead::test
