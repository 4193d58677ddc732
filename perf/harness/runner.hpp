#pragma once

#include "harness/suite.hpp"

#include <map>
#include <string>
#include <vector>

namespace perf {

/// The readings of each repetition, by trial name. A trial that ever failed has no entry.
using Results = std::map<std::string, std::vector<Readings>>;

/// Runs the trials that `rows` need through Google Benchmark, in rounds of one repetition each, so
/// that a drifting machine affects all contenders alike. Failures are reported on stderr.
Results run_trials(const std::vector<Row>& rows, const Effort& effort, int repetitions);

}  // namespace perf
