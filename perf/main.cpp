#include "contenders/contender.hpp"
#include "harness/report.hpp"
#include "harness/runner.hpp"
#include "rows/rows.hpp"

#include <benchmark/benchmark.h>
#include <getopt.h>
#include <regex.h>
#include <bulkhead/options.hpp>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <iostream>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string_view>

namespace perf {
namespace {

constexpr const char* usage = R"(Usage: tools/bench [OPTION]... [REGEX]...

Prints a Markdown table of bulkhead's ratio to the best peer. Above 1 is a win. With a REGEX, runs
only the rows whose names match one, such as '^post/' or 'trickle|run'.

  -p, --peers A,B      run only these peers, or 'none'
  -r, --repetitions N  take medians over N runs (5)
  -t, --time MS        time each run for this long (50); latency rows take a multiple of it
  -d, --detail         also show every contender's median and range
      --chart FILE     write an SVG chart of the headline rows
      --smoke          only check that the rows still run, once each and at a small size
  -l, --list           list the rows and the peers
  -h, --help

folly and Taskflow are peers too if CMAKE_PREFIX_PATH leads to them. From conda-forge, install the
packages folly, taskflow, libboost-devel, liblzma-devel and zlib into a folder, and name that.

Google Benchmark's --benchmark_out=FILE saves the readings of every run.
The exit status is 1 if a trial failed to run, and 2 for bad usage. A missed target is no error.
)";

struct Request {
  std::vector<std::string> patterns;
  std::set<std::string> peers;  // Empty means all.
  Effort effort;
  int repetitions = 5;
  std::string chart;
  bool detail = false;
  bool list = false;
  bool help = false;
};

int positive(std::string_view flag, std::string_view text) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || value < 1) {
    throw std::invalid_argument(std::string(flag) + " takes a whole number above 0, not '" +
                                std::string(text) + "'");
  }
  return value;
}

std::set<std::string> peers_named(const std::string& list) {
  std::set<std::string> names;
  std::istringstream stream(list);
  for (std::string name; std::getline(stream, name, ',');) {
    if (name != "none" && std::ranges::count(peers(), name, &Contender::name) == 0) {
      throw std::invalid_argument("this build has no peer '" + name + "'; see --list");
    }
    names.insert(name);
  }
  return names;
}

Request parse(int argc, char** argv) {
  const std::array<option, 9> flags{{{"peers", required_argument, nullptr, 'p'},
                                     {"repetitions", required_argument, nullptr, 'r'},
                                     {"time", required_argument, nullptr, 't'},
                                     {"detail", no_argument, nullptr, 'd'},
                                     {"chart", required_argument, nullptr, 'c'},
                                     {"smoke", no_argument, nullptr, 's'},
                                     {"list", no_argument, nullptr, 'l'},
                                     {"help", no_argument, nullptr, 'h'},
                                     {}}};
  Request request;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): this process never has a second thread.
  for (int flag = 0; (flag = getopt_long(argc, argv, "p:r:t:dlh", flags.data(), nullptr)) != -1;) {
    switch (flag) {
      case 'p':
        request.peers = peers_named(optarg);
        break;
      case 'r':
        request.repetitions = positive("--repetitions", optarg);
        break;
      case 't':
        request.effort.time = std::chrono::milliseconds(positive("--time", optarg));
        break;
      case 'd':
        request.detail = true;
        break;
      case 'c':
        request.chart = optarg;
        break;
      case 's':
        request.effort = {std::chrono::milliseconds(1), true};
        request.repetitions = 1;
        break;
      case 'l':
        request.list = true;
        break;
      case 'h':
        request.help = true;
        break;
      default:
        throw std::invalid_argument("see --help");
    }
  }
  request.patterns.assign(argv + optind, argv + argc);
  if (request.effort.smoke && !request.chart.empty()) {
    throw std::invalid_argument("a --smoke run has no figures for a --chart");
  }
  return request;
}

bool matches(const std::string& pattern, const std::string& name) {
  regex_t regex{};
  if (regcomp(&regex, pattern.c_str(), REG_EXTENDED | REG_NOSUB) != 0) {
    throw std::invalid_argument("'" + pattern + "' is not a regular expression");
  }
  const bool found = regexec(&regex, name.c_str(), 0, nullptr, 0) == 0;
  regfree(&regex);
  return found;
}

std::vector<Row> select(const Suite& suite, const Request& request) {
  const auto is_left_out = [&](const Series& series) {
    return series.is_peer && !request.peers.empty() && !request.peers.contains(series.label);
  };
  std::vector<Row> rows;
  for (Row row : suite.rows) {
    const auto names_it = [&](const std::string& pattern) { return matches(pattern, row.name); };
    if (request.patterns.empty() || std::ranges::any_of(request.patterns, names_it)) {
      std::erase_if(row.references, is_left_out);
      std::erase_if(row.ranked_by, is_left_out);
      rows.push_back(std::move(row));
    }
  }
  if (rows.empty()) {
    throw std::invalid_argument("no row matches; see --list");
  }
  return rows;
}

void write_conditions(const Request& request) {
  std::cout << "\nRepetitions: " << request.repetitions << " of "
            << request.effort.time / std::chrono::milliseconds(1)
            << " ms. CPUs: " << bulkhead::available_cpus() << ". Peers:";
  for (const Contender& peer : peers()) {
    if (request.peers.empty() || request.peers.contains(peer.name)) {
      std::cout << ' ' << peer.name;
    }
  }
  std::cout << (request.peers == std::set<std::string>{"none"} ? " none.\n" : ".\n");
}

int run(const Request& request) {
  if (request.help) {
    std::cout << usage;
    return 0;
  }
  const Suite suite = all_rows();
  const std::vector<Row> rows = select(suite, request);
  if (request.list) {
    for (const Row& row : rows) {
      std::cout << row.name << '\n';
    }
    write_conditions(request);
    return 0;
  }
  // Found out before the run, and without emptying the last chart.
  if (!request.chart.empty() && !std::ofstream(request.chart, std::ios::app)) {
    throw std::invalid_argument("cannot write " + request.chart);
  }
  const auto verdicts = judge(suite, rows, run_trials(rows, request.effort, request.repetitions));
  const auto failures = std::ranges::count_if(verdicts, &Verdict::failed);
  if (request.effort.smoke) {  // Its figures would only mislead.
    std::cout << rows.size() << " rows, of which " << failures << " failed to run.\n";
  } else {
    write_table(std::cout, verdicts, request.detail);
  }
  write_conditions(request);
  if (!request.chart.empty()) {
    std::ofstream file(request.chart);
    write_chart(file, verdicts);
    require(file.flush().good(), "cannot write the chart");
  }
  return failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace perf

int main(int argc, char** argv) {
  try {
    benchmark::Initialize(&argc, argv, [] { std::cout << perf::usage; });
    return perf::run(perf::parse(argc, argv));
  } catch (const std::exception& error) {
    std::cerr << "bench: " << error.what() << '\n';
    return 2;
  }
}
