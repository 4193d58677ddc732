#pragma once

#include "load/trace.hpp"

#include <algorithm>
#include <utility>
#include <vector>

namespace bulkhead::cli {

/// Part of a trace, in order of arrival.
using Records = std::vector<const Record*>;

/// Splits a trace by `&Record::lane` or `&Record::tenant`.
inline std::vector<Records> split_by(const Trace& trace, std::uint32_t Record::*index,
                                     std::size_t count) {
  std::vector<Records> groups(count);
  for (const Record& record : trace) {
    groups[record.*index].push_back(&record);
  }
  return groups;
}

/// A quantity, such as a queue's depth, that is the sum of the spans that cover a moment.
class StepFunction {
 public:
  void add_span(Time from, Time to, int height = 1) {
    changes_.emplace_back(from, height);
    changes_.emplace_back(std::max(from, to), -height);
  }

  /// Its highest value in each of `steps` steps.
  std::vector<double> peaks(Time step, std::size_t steps) {
    std::sort(changes_.begin(), changes_.end());
    std::vector<double> highest(steps);
    double level = 0;
    auto change = changes_.begin();
    for (std::size_t index = 0; index < steps; ++index) {
      highest[index] = level;
      for (; change != changes_.end() && std::cmp_equal(change->first / step, index); ++change) {
        level += change->second;
        highest[index] = std::max(highest[index], level);
      }
    }
    return highest;
  }

  double peak() { return peaks(Time::max(), 1).front(); }

 private:
  std::vector<std::pair<Time, int>> changes_;
};

}  // namespace bulkhead::cli
