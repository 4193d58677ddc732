#include <gtest/gtest.h>

#include "extremes.hpp"
#include "io/json.hpp"
#include "support/outcomes.hpp"
#include "support/process.hpp"

namespace bulkhead::test {
namespace {

using namespace cli;

std::string refusal_of_result(const std::string& text, const JsonLimits& limits = {}) {
  return message_thrown_by<std::runtime_error>([&] { parse_load_result(text, "in.json", limits); });
}

/// `json` with another value after the colon at `colon`.
std::string with_value_at(std::string json, std::size_t colon, const std::string& value) {
  return json.replace(colon + 1, json.find_first_of(",}", colon) - colon - 1, value);
}

std::string result_with(const std::string& field, const std::string& value) {
  const std::string json = contents_of(VERSION1 "result.json");
  return with_value_at(json, json.find('"' + field + "\":") + field.size() + 2, value);
}

std::string list_of(std::size_t count, const std::string& item) {
  std::string list = "[" + item;
  for (std::size_t index = 1; index < count; ++index) {
    list.append(",").append(item);
  }
  return list + "]";
}

TEST(SavedResult, AnErrorNamesTheField) {
  EXPECT_TRUE(mentions(refusal_of_result(result_with("max_concurrency", "4294967297")),
                       {"in.json: ", "observation: lanes: size: max_concurrency: ", "4294967297"}));
  EXPECT_TRUE(mentions(refusal_of_result(result_with("workers", "1.5")), {"workers", "whole"}));
  EXPECT_TRUE(mentions(refusal_of_result(result_with("offered", "-1")), {"offered", "from 0"}));
  EXPECT_TRUE(mentions(refusal_of_result(result_with("seconds", "1e308")), {"seconds", "1e+18"}));
  EXPECT_TRUE(mentions(refusal_of_result(result_with("seconds", "null")), {"seconds", "null"}));
  EXPECT_TRUE(mentions(refusal_of_result(result_with("weight", "0")), {"partition-0", "weight"}));
}

TEST(SavedResult, IsRefusedAtItsLimits) {
  EXPECT_TRUE(mentions(refusal_of_result(std::string(17, '[')), {"16 levels"}));
  EXPECT_TRUE(mentions(refusal_of_result(list_of(65'537, "0")), {"65,536 items"}));
  EXPECT_TRUE(
      mentions(refusal_of_result(list_of(10, list_of(10, "0")), {.values = 110}), {"110 values"}));
  LoadResult most;
  most.tenant_lanes.resize(65'536);
  EXPECT_EQ(parse_load_result(json_text(most), "").tenant_lanes.size(), 65'536U);
}

TEST(SavedResult, NoExtremeNumberGivesInfOrNan) {
  // In the second result the lane's demand fits, so the advisor sizes it for bursts.
  const std::string saved = contents_of(VERSION1 "result.json");
  int accepted = 0;
  for (const std::string& whole : {saved, result_with("seconds", "10")}) {
    const std::string json =
        whole.substr(0, whole.find("\"runs\"")) + R"("runs":[],"tenant_lanes":[],"title":""})";
    for (std::size_t colon = json.find(':'); colon != std::string::npos;
         colon = json.find(':', colon + 1)) {
      for (const char* number : extreme_numbers) {
        Observation observation;
        try {
          observation = parse_load_result(with_value_at(json, colon, number), "").observation;
        } catch (const std::runtime_error&) {
          continue;
        }
        ++accepted;
        expect_plain_numbers(all_advice_on(observation));
      }
    }
  }
  EXPECT_GT(accepted, 100);
}

}  // namespace
}  // namespace bulkhead::test
