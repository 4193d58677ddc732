#include <bulkhead/config.hpp>

#include "commands.hpp"
#include "io/json.hpp"
#include "io/output.hpp"
#include "load/report.hpp"
#include "load/runner.hpp"
#include "load/tables.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>

namespace bulkhead::cli {
namespace {

/// A bar on a terminal, and one line for each run elsewhere.
class ProgressDisplay {
 public:
  ProgressDisplay() = default;
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay() { print_status(on_terminal_ ? "\r\x1b[K" : ""); }

  void show(std::string_view run, double done) {
    constexpr std::size_t cells = 30;
    if (on_terminal_) {
      const std::string bar(static_cast<std::size_t>(done * cells), '#');
      print_status(
          fmt::format("\r[{:<{}}] {}{}\x1b[K", bar, cells, run, done < 1 ? "" : ", draining"));
    } else if (run != current_run_) {
      print_status(fmt::format("Running: {}\n", run));
      current_run_ = run;
    }
  }

 private:
  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  std::string current_run_;
};

LoadResult run_with_progress(const Scenario& scenario, RunMode mode) {
  ProgressDisplay display;
  return run_scenario(scenario, mode,
                      [&](std::string_view run, double done) { display.show(run, done); });
}

}  // namespace

void load_command(const LoadArguments& arguments) {
  Scenario scenario = read_scenario(
      config::Value::load(arguments.scenario),
      arguments.config.empty() ? std::nullopt : std::optional(load_options(arguments.config)));
  if (scenario.title.empty()) {
    scenario.title = std::filesystem::path(arguments.scenario).filename();
  }
  if (arguments.no_compare) {
    scenario.compare.clear();
  }
  check_outputs({arguments.save, arguments.report}, {arguments.scenario, arguments.config});

  const LoadResult result =
      run_with_progress(scenario, arguments.simulate ? RunMode::simulated : RunMode::real_time);
  std::vector<OutputFile> files;
  if (!arguments.save.empty()) {
    files.push_back({arguments.save, json_text(result)});
  }
  if (!arguments.report.empty()) {
    files.push_back({arguments.report, html_report(result)});
  }
  write_outputs(files, arguments.json ? json_text(result) : result_text(result));
}

}  // namespace bulkhead::cli
