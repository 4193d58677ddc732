#include "harness/runner.hpp"

#include "harness/measure.hpp"

#include <benchmark/benchmark.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <iostream>
#include <optional>
#include <set>

namespace perf {
namespace {

[[noreturn]] void run_as_child(const Trial& trial, const Effort& effort, int pipe) {
  // A trial that hangs must end by itself. The longest takes 25 times `effort.time`.
  alarm(60 + std::chrono::duration_cast<std::chrono::seconds>(100 * effort.time).count());
  try {
    const Readings readings = trial.run(effort);
    require(write(pipe, readings.data(), sizeof readings) == sizeof readings, "cannot report");
    std::_Exit(EXIT_SUCCESS);
  } catch (const std::exception& error) {
    std::cerr << trial.name << ": " << error.what() << '\n';
    std::_Exit(EXIT_FAILURE);
  }
}

/// A process for each run: no contender meets another's threads, heap or caches of records.
std::optional<Readings> run_alone(const Trial& trial, const Effort& effort) {
  std::array<int, 2> ends{};
  require(pipe(ends.data()) == 0, "cannot open a pipe");
  const pid_t child = fork();
  require(child >= 0, "cannot fork");
  if (child == 0) {
    run_as_child(trial, effort, ends[1]);
  }
  close(ends[1]);
  Readings readings{};
  const bool reported = read(ends[0], readings.data(), sizeof readings) == sizeof readings;
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFSIGNALED(status)) {
    std::cerr << trial.name << ": "
              << (WTERMSIG(status) == SIGALRM ? "hung" : sigdescr_np(WTERMSIG(status))) << '\n';
  }
  return reported ? std::optional(readings) : std::nullopt;
}

std::vector<const Trial*> distinct_trials(const std::vector<Row>& rows) {
  std::vector<const Trial*> trials;
  std::set<std::string> names;
  const auto add = [&](const Series& series) {
    if (names.insert(series.trial.name).second) {
      trials.push_back(&series.trial);
    }
  };
  for (const Row& row : rows) {
    add(row.ours);
    std::ranges::for_each(row.references, add);
    std::ranges::for_each(row.ranked_by, add);
  }
  return trials;
}

/// Counts the runs on a terminal, in place of Google Benchmark's line for each.
class Progress : public benchmark::BenchmarkReporter {
 public:
  explicit Progress(std::size_t runs) : left_(runs) {}

  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& /*runs*/) override {
    if (isatty(STDERR_FILENO) != 0) {
      std::cerr << "\33[K";
      if (--left_ != 0) {
        std::cerr << left_ << " runs to go\r";
      }
    }
  }

 private:
  std::size_t left_;
};

class Recorder {
 public:
  explicit Recorder(const Effort& effort) : effort_(effort) {}

  void run(const Trial& trial, benchmark::State& state) {
    while (state.KeepRunning()) {
      const auto readings = failed_.contains(trial.name) ? std::nullopt : run_alone(trial, effort_);
      if (!readings) {
        failed_.insert(trial.name);
        results_.erase(trial.name);
        state.SkipWithError("the trial failed");
        return;
      }
      results_[trial.name].push_back(*readings);
      for (std::size_t i = 0; i < readings->size(); ++i) {
        state.counters["reading_" + std::to_string(i)] = (*readings)[i];
      }
    }
  }

  [[nodiscard]] const Results& results() const { return results_; }

 private:
  Effort effort_;
  Results results_;
  std::set<std::string> failed_;
};

}  // namespace

Results run_trials(const std::vector<Row>& rows, const Effort& effort, int repetitions) {
  steps_for({});
  std::vector<const Trial*> trials = distinct_trials(rows);
  Recorder recorder(effort);
  std::size_t runs = 0;
  for (int round = 0; round < repetitions; ++round) {
    for (const Trial* trial : trials) {
      if (round == 0 || !trial->once) {
        const auto run = [&recorder, trial](auto& state) { recorder.run(*trial, state); };
        benchmark::RegisterBenchmark(trial->name.c_str(), run)->Iterations(1);
        ++runs;
      }
    }
    std::ranges::reverse(trials);  // Nobody always goes first.
  }
  Progress progress(runs);
  benchmark::RunSpecifiedBenchmarks(&progress);
  benchmark::ClearRegisteredBenchmarks();
  return recorder.results();
}

}  // namespace perf
