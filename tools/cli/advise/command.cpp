#include <bulkhead/config.hpp>

#include "advise/changes.hpp"
#include "advise/observe_server.hpp"
#include "commands.hpp"
#include "io/input.hpp"
#include "io/json.hpp"
#include "io/output.hpp"
#include "metrics/interval.hpp"
#include "metrics/server.hpp"
#include "text/format.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <thread>

namespace bulkhead::cli {
namespace {

struct Evidence {
  Observation observation;
  std::optional<Options> options{};
};

const ScrapedExecutor& chosen(const Scrape& scrape, const std::string& wanted) {
  std::string names;
  for (const ScrapedExecutor& executor : scrape) {
    if (executor.name == wanted || (wanted.empty() && scrape.size() == 1)) {
      return executor;
    }
    names += (names.empty() ? "" : ", ") + executor.name;
  }
  throw std::invalid_argument("choose an executor with --executor: the metrics have " + names);
}

Evidence from_server(const AdviseArguments& arguments) {
  Server server(arguments.source, arguments.status, arguments.timeout);
  const Scrape first = *server.read();
  const ScrapedExecutor& earlier = chosen(first, arguments.executor);
  if (!server.status_note().empty()) {
    print_status(server.status_note() + "\n");
  }
  if (arguments.window.count() == 0) {
    return {observe(earlier)};
  }
  print_status(
      fmt::format("Watching {} for {}\n", server.name(), time_text(in_seconds(arguments.window))));
  std::this_thread::sleep_for(arguments.window);
  return {observe(chosen(since(first, *server.read()), earlier.name), earlier)};
}

Evidence gather(const AdviseArguments& arguments) {
  const std::string& source = arguments.source;
  if (std::error_code ignored;
      source.find(':') != std::string::npos && !std::filesystem::exists(source, ignored)) {
    return from_server(arguments);
  }
  const std::string text = read_file(source);
  const std::size_t first = text.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  if (first == std::string::npos) {
    throw std::runtime_error(source + ": it is empty");
  }
  if (text[first] != '{') {
    if (text.find("bulkhead_") == std::string::npos) {
      throw std::runtime_error(
          source + ": expected bulkhead metrics, or a load result that starts with '{', in UTF-8");
    }
    return {observe(chosen(parse_metrics(text, source), arguments.executor))};
  }
  LoadResult result = parse_load_result(text, source);
  return {std::move(result.observation), parse_options(result.configuration, source)};
}

std::string advice_text(const Advice& advice, const Observation& observation,
                        const std::string& toml) {
  const std::string basis = "Going by " + time_text(observation.seconds) + " of traffic";
  if (advice.findings.empty()) {
    return basis + ", there is nothing to change.\n";
  }
  std::string text = basis + ":\n";
  for (const Finding& finding : advice.findings) {
    text += "\n" + wrapped(finding.headline, "") + wrapped(finding.evidence, "  ") +
            wrapped(finding.remedy, "  ");
  }
  return advice.changes_anything() ? text + "\nThe TOML to apply:\n\n" + toml : text;
}

}  // namespace

bool advise_command(const AdviseArguments& arguments) {
  const auto given =
      arguments.config.empty() ? std::nullopt : std::optional(load_options(arguments.config));
  check_outputs({arguments.output}, {arguments.config, arguments.source});
  const auto [observation, recorded] = gather(arguments);
  const Advice advice = advise(observation);
  const std::optional<Options>& options = given ? given : recorded;
  const std::string toml = options ? changed_toml(*options, advice) : toml_of_changes(advice);
  std::vector<OutputFile> files;
  if (!arguments.output.empty()) {
    files.push_back({arguments.output, toml});
  }
  write_outputs(files,
                arguments.json ? json_text(advice, toml) : advice_text(advice, observation, toml));
  return !advice.findings.empty();
}

}  // namespace bulkhead::cli
