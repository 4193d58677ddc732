#pragma once

#include <gtest/gtest.h>

#include <array>
#include <stdexcept>
#include <string>

#include "advise/changes.hpp"

namespace bulkhead::test {

/// Numbers at and beyond the limits of what the command reads.
inline constexpr std::array extreme_numbers{"0",    "1e-320", "1e-18", "2147483647",
                                            "1e18", "1e308",  "-1"};

/// Everything that `advise` prints, or its error.
inline std::string all_advice_on(const cli::Observation& observation) {
  try {
    const cli::Advice advice = cli::advise(observation);
    std::string text = cli::toml_of_changes(advice);
    for (const cli::Finding& finding : advice.findings) {
      text += finding.headline + " " + finding.evidence + " " + finding.remedy + "\n";
    }
    return text;
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

inline void expect_plain_numbers(const std::string& text) {
  for (const char* word : {"inf", "nan", "null", " -1", " -2", ",000,000,000,000,000,"}) {
    EXPECT_EQ(text.find(word), std::string::npos) << text;
  }
}

}  // namespace bulkhead::test
