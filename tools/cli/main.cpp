#include <bulkhead/config.hpp>
#include <bulkhead/config_units.hpp>

#include "commands.hpp"
#include "io/output.hpp"
#include "text/format.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <csignal>
#include <sstream>

namespace bulkhead::cli {
namespace {

using namespace std::chrono_literals;

enum ExitCode { success = 0, failure = 1, bad_usage = 2, has_advice = 3 };

constexpr const char* status_help = "The status page, if it is not beside the metrics";

void add_duration(CLI::App& command, const std::string& flags, std::chrono::nanoseconds& target,
                  std::chrono::nanoseconds least, const std::string& help) {
  const auto read = [&target, flags, least](const std::string& text) {
    // A bare number is in seconds, as for sleep and top.
    const bool bare = text.find_first_not_of("0123456789.") == std::string::npos;
    const auto value = config::parse_duration(bare ? text + "s" : text);
    if (!value || *value < least || *value > 24h) {
      throw CLI::ValidationError(flags, "expected a duration from " + time_text(in_seconds(least)) +
                                            " to a day, such as 500ms or 2s, not '" + text + "'");
    }
    target = *value;
  };
  command.add_option_function<std::string>(flags, read, help)
      ->type_name("TIME")
      ->default_str(config::duration_text(target));
}

CLI::Option* add_text(CLI::App& command, const std::string& flags, const std::string& type,
                      std::string& target, const std::string& help) {
  return command.add_option(flags, target, help)->type_name(type);
}

CLI::App* add_load(CLI::App& app, LoadArguments& load) {
  CLI::App& command = *app.add_subcommand("load", "Run a workload on an executor");
  add_text(command, "scenario", "FILE", load.scenario, "Lanes and tenants, in TOML")->required();
  add_text(command, "--config", "FILE", load.config, "Use these lanes instead of the scenario's");
  add_text(command, "--report", "FILE", load.report, "Write an HTML page with plots");
  add_text(command, "--save", "FILE", load.save, "Write the result, for `bulkhead advise`");
  command.add_flag("--no-compare", load.no_compare, "Skip the runs that it is compared with");
  command.add_flag("--simulate", load.simulate, "Run in simulated time, as fast as it can");
  return &command;
}

CLI::App* add_top(CLI::App& app, TopArguments& top) {
  CLI::App& command = *app.add_subcommand("top", "Watch a server's lanes, worst first");
  add_text(command, "url", "URL", top.url, "Its metrics, such as localhost:8080")->required();
  add_text(command, "--status", "URL", top.status, status_help);
  add_duration(command, "-i,--interval", top.interval, 10ms, "Time between readings");
  add_duration(command, "--timeout", top.timeout, 1ms, "How long to wait for a reply");
  command.add_option("-n,--count", top.count, "Stop after this many readings")
      ->check(CLI::Range(1, INT32_MAX).description(""))
      ->type_name("N");
  return &command;
}

CLI::App* add_advise(CLI::App& app, AdviseArguments& advise) {
  CLI::App& command = *app.add_subcommand("advise", "Say what to change in the lanes, and why");
  add_text(command, "source", "SOURCE", advise.source,
           "A URL, a load result or saved metrics; - is standard input")
      ->required();
  add_text(command, "--status", "URL", advise.status, status_help);
  add_text(command, "--executor", "NAME", advise.executor, "Which one, if the server has several");
  add_text(command, "--config", "FILE", advise.config,
           "The server's TOML, to print it all, changed");
  add_text(command, "-o,--output", "FILE", advise.output, "Write the TOML to this file as well");
  add_duration(command, "--window", advise.window, 0s, "How long to watch; 0 is since its start");
  add_duration(command, "--timeout", advise.timeout, 1ms, "How long to wait for a reply");
  return &command;
}

ExitCode run(int argc, char** argv) {
  CLI::App app("Load, watch and size the lanes of a bulkhead executor.", "bulkhead");
  app.set_version_flag("--version", "bulkhead " BULKHEAD_VERSION);
  app.footer(
      "Exit status: 0 done, 1 failed, 2 bad arguments or TOML, 3 `advise --check` has advice.");
  app.require_subcommand(0, 1);

  LoadArguments load;
  TopArguments top;
  AdviseArguments advise;
  CLI::App* load_app = add_load(app, load);
  CLI::App* top_app = add_top(app, top);
  CLI::App* advise_app = add_advise(app, advise);
  bool check = false;
  advise_app->add_flag("--check", check, "Exit with 3 if there is any advice");
  bool json = false;
  for (CLI::App* command : {&app, load_app, top_app, advise_app}) {
    command->add_flag("--json", json, "Print JSON instead of text");
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    print(text.str());
    return success;
  } catch (const CLI::ParseError& error) {
    throw std::invalid_argument(std::string(error.what()) + " (see --help)");
  }

  load.json = top.json = advise.json = json;
  if (load_app->parsed()) {
    load_command(load);
  } else if (top_app->parsed()) {
    top_command(top);
  } else if (advise_app->parsed()) {
    return advise_command(advise) && check ? has_advice : success;
  } else {
    throw std::invalid_argument("give a command: load, top or advise (see --help)");
  }
  return success;
}

ExitCode report(const std::exception& error, ExitCode code) {
  constexpr std::size_t kept_bytes = 1'000;  // A message may quote an input of any length.
  const std::string message = abbreviated(error.what(), kept_bytes);
  print_status((message.starts_with("bulkhead: ") ? "" : "bulkhead: ") + message + "\n");
  return code;
}

}  // namespace
}  // namespace bulkhead::cli

int main(int argc, char** argv) {
  namespace cli = bulkhead::cli;
  std::signal(SIGXFSZ, SIG_IGN);  // A write past `ulimit -f` then fails like any other.
  try {
    return cli::run(argc, argv);
  } catch (const bulkhead::ConfigError& error) {
    return cli::report(error, cli::bad_usage);
  } catch (const std::invalid_argument& error) {
    return cli::report(error, cli::bad_usage);
  } catch (const std::exception& error) {
    return cli::report(error, cli::failure);
  }
}
