#include <bulkhead/config.hpp>

#include "commands.hpp"
#include "io/files.hpp"
#include "io/json.hpp"
#include "load/report.hpp"
#include "load/runner.hpp"
#include "load/tables.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <stdexcept>

namespace bulkhead::cli {
namespace {

/// A bar on a terminal, and one line for each run elsewhere.
class ProgressDisplay {
 public:
  ProgressDisplay() = default;
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay() { std::fputs(on_terminal_ ? "\r\x1b[K" : "", stderr); }

  void show(std::string_view run, double done) {
    constexpr std::size_t cells = 30;
    if (on_terminal_) {
      const std::string bar(static_cast<std::size_t>(done * cells), '#');
      fmt::print(stderr, "\r[{:<{}}] {}{}\x1b[K", bar, cells, run, done < 1 ? "" : ", draining");
    } else if (run != current_run_) {
      fmt::print(stderr, "Running: {}\n", run);
      current_run_ = run;
    }
  }

 private:
  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  std::string current_run_;
};

std::filesystem::path resolved(const std::string& path) {
  return std::filesystem::weakly_canonical(std::filesystem::absolute(path));
}

LoadResult run_with_progress(const Scenario& scenario) {
  ProgressDisplay display;
  return run_scenario(scenario,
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
  check_output(arguments.report, {arguments.scenario, arguments.config});
  check_output(arguments.save, {arguments.scenario, arguments.config});
  if (!arguments.save.empty() && !arguments.report.empty() &&
      resolved(arguments.save) == resolved(arguments.report)) {
    throw std::invalid_argument("--save and --report both name " + arguments.save);
  }

  const LoadResult result = run_with_progress(scenario);
  if (!arguments.save.empty()) {
    write_file(arguments.save, json_text(result));
  }
  if (!arguments.report.empty()) {
    write_file(arguments.report, html_report(result));
  }
  print(arguments.json ? json_text(result) : result_text(result));
}

}  // namespace bulkhead::cli
