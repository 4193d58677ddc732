#include "report/report.hpp"
#include "rows/rows.hpp"

#include <getopt.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <iostream>
#include <iterator>
#include <sstream>
#include <stdexcept>
#include <string_view>

namespace perf {
namespace {

constexpr const char* usage = R"(Usage: tools/bench [OPTION]...

Runs the benchmarks, and prints Markdown tables of bulkhead against its peers. A benchmark's name is
GROUP/ROW/CONTENDER/, such as server/4x4,20k,10us,busy/mutex/.

  --window=MS     how long the arrivals of a server load last (200)
  --smoke         only check that the benchmarks still run, once each and at a small size
  --from=FILE     run nothing, and report on a file that --benchmark_out saved
  --page=FILE     replace the tables of the groups that ran in this Markdown page
  --chart=FILE    write an SVG chart of the headline rows

All of Google Benchmark's flags work. The usual ones, and their defaults here:

  --benchmark_filter=REGEX          such as '^server/.*/(bulkhead|mutex)/'
  --benchmark_list_tests
  --benchmark_repetitions=5
  --benchmark_min_time=0.025        seconds, for the rows that --window does not size
  --benchmark_enable_random_interleaving=true
  --benchmark_out=FILE              save every repetition as JSON
  --benchmark_format=console|json   print every contender and repetition, in place of the tables

folly and Taskflow are peers too if CMAKE_PREFIX_PATH leads to them. From conda-forge, install the
packages folly, taskflow, libboost-devel, liblzma-devel and zlib into a folder, and name that.

The exit status is 1 if a benchmark failed, and 2 for bad usage.
)";

struct Flags {
  std::string from;
  std::string page;
  std::string chart;
  std::string memory_probe;  ///< The memory rows start this program again, with this flag.
  bool wants_tables = true;
};

std::chrono::milliseconds window_from(std::string_view text) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || value < 1) {
    throw std::invalid_argument("--window takes a whole number above 0, not '" + std::string(text) +
                                "'");
  }
  return std::chrono::milliseconds(value);
}

/// Gives Google Benchmark its flags, after our defaults for them, and returns the others.
Flags parse_flags(std::vector<std::string> words) {
  const auto has = [&](std::string_view flag) {
    return std::ranges::any_of(words, [flag](const auto& word) { return word.starts_with(flag); });
  };
  Flags flags;
  flags.wants_tables = !has("--benchmark_format") && !has("--benchmark_list_tests");
  const bool smoke = has("--smoke");
  words.insert(words.begin() + 1,
               {smoke ? "--benchmark_repetitions=1" : "--benchmark_repetitions=5",
                smoke ? "--benchmark_min_time=1e-9" : "--benchmark_min_time=0.025",
                "--benchmark_enable_random_interleaving=true"});
  // Google Benchmark keeps a pointer to the program's name.
  static std::vector<std::string> kept = std::move(words);
  std::vector<char*> argv(kept.size() + 1);
  std::ranges::transform(kept, argv.begin(), [](std::string& word) { return word.data(); });
  auto argc = static_cast<int>(kept.size());
  benchmark::Initialize(&argc, argv.data(), [] { std::cout << usage; });

  const std::array<option, 7> options{{{"window", required_argument, nullptr, 'w'},
                                       {"smoke", no_argument, nullptr, 's'},
                                       {"from", required_argument, nullptr, 'f'},
                                       {"page", required_argument, nullptr, 'p'},
                                       {"chart", required_argument, nullptr, 'c'},
                                       {"memory-probe", required_argument, nullptr, 'm'},
                                       {}}};
  const std::map<int, std::string*> texts{
      {'f', &flags.from}, {'p', &flags.page}, {'c', &flags.chart}, {'m', &flags.memory_probe}};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has started.
  for (int flag = 0; (flag = getopt_long(argc, argv.data(), "", options.data(), nullptr)) != -1;) {
    if (flag == 'w') {
      effort.window = window_from(optarg);
    } else if (flag == 's') {
      effort = {std::chrono::milliseconds(2), true};
    } else {
      require(texts.contains(flag), "see --help");
      *texts.at(flag) = optarg;
    }
  }
  require(optind == argc, "pick benchmarks with --benchmark_filter=REGEX; see --help");
  require((flags.wants_tables && !effort.smoke) || (flags.from + flags.page + flags.chart).empty(),
          "--from, --page and --chart go with neither --smoke, a list nor --benchmark_format");
  return flags;
}

std::string read_file(const std::string& path) {
  std::ifstream file(path);
  require(file.is_open(), ("cannot read " + path).c_str());
  return {std::istreambuf_iterator(file), {}};
}

void write_file(const std::string& path, const std::string& text, std::ios::openmode mode = {}) {
  std::ofstream file(path, mode);
  require((file << text).flush().good(), ("cannot write " + path).c_str());
}

/// Runs the benchmarks that the filter picks. `display` may be null, for Google Benchmark's own.
void run_benchmarks(benchmark::BenchmarkReporter* display) {
  for (const auto add_rows :
       {add_server_rows, add_quiet_rows, add_burst_rows, add_handoff_rows, add_async_rows,
        add_tenant_rows, add_fair_rows, add_limit_rows, add_compose_rows, add_weight_rows,
        add_counter_rows, add_memory_rows, add_overload_rows}) {
    add_rows();
  }
  benchmark::AddCustomContext("window_ms",
                              std::to_string(effort.window / std::chrono::milliseconds(1)));
  require(benchmark::RunSpecifiedBenchmarks(display) != 0, "see --benchmark_list_tests");
}

std::string run_for_json() {
  std::ostringstream json;
  benchmark::JSONReporter reporter;
  reporter.SetOutputStream(&json);
  run_benchmarks(&reporter);
  return json.str();
}

void report(const Flags& flags) {
  // A bad path shows before the run, and not after it.
  if (!flags.page.empty()) {
    read_file(flags.page);
  }
  if (!flags.chart.empty()) {
    write_file(flags.chart, "", std::ios::app);
  }
  const Results results =
      parse_results(flags.from.empty() ? run_for_json() : read_file(flags.from));
  std::vector<Section> sections = group_tables(results);
  std::ranges::move(summary_tables(results), std::back_inserter(sections));
  if (effort.smoke) {  // Its figures would only mislead.
    std::cout << results.rows.size() << " rows ran.\n";
    return;
  }
  for (const Section& section : sections) {
    std::cout << section.markdown << '\n';
  }
  if (!flags.page.empty()) {
    write_file(flags.page, with_sections(read_file(flags.page), sections));
  }
  if (!flags.chart.empty()) {
    write_file(flags.chart, chart(results));
  }
}

}  // namespace
}  // namespace perf

int main(int argc, char** argv) {
  try {
    const perf::Flags flags = perf::parse_flags({argv, argv + argc});
    if (!flags.memory_probe.empty()) {
      std::cout << perf::probe_memory(flags.memory_probe) << '\n';
    } else if (flags.wants_tables) {
      perf::report(flags);
    } else {
      perf::run_benchmarks(nullptr);
    }
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "bench: " << error.what() << '\n';
    return 2;
  }
}
