#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Google Benchmark's JSON, read as rows that compare bulkhead with the other contenders.
namespace perf {

inline const std::string our_name = "bulkhead";
inline const std::string mutex_name = "mutex";

struct Metric {
  std::string_view counter;
  std::string_view title;
  std::string_view unit;
};

/// In the order of the tables' columns. A benchmark with none of the others has "time_ns".
inline constexpr std::array<Metric, 14> metrics{{{"time_ns", "time", "ns"},
                                                 {"p50_us", "p50", "µs"},
                                                 {"p99_us", "p99", "µs"},
                                                 {"p999_us", "p99.9", "µs"},
                                                 {"post_us", "post", "µs"},
                                                 {"cpu_us", "CPU", "µs"},
                                                 {"to_start_p99_us", "To start", "µs"},
                                                 {"from_post_p99_us", "From post", "µs"},
                                                 {"host_p99_us", "Host", "µs"},
                                                 {"flood_percent", "Flood", "%"},
                                                 {"cpu_ns", "CPU", "ns"},
                                                 {"percent", "share", "%"},
                                                 {"bytes", "size", "B"},
                                                 {"kilobytes", "size", "KB"}}};

/// One figure for each contender.
using Figures = std::map<std::string, double>;

struct Comparison {
  std::string peer;
  double ours;
  double theirs;

  /// Above 1 is a win.
  [[nodiscard]] double ratio() const { return theirs / ours; }
};

/// Against `peer`, or by default against the peer with the lowest figure. Empty unless both sides
/// have a figure above 0.
std::optional<Comparison> compare(const Figures& figures, const std::string& peer = "");

struct Row {
  std::string group;
  std::string name;
  std::map<std::string_view, Figures> medians{};  ///< By counter. Never empty.

  /// What the row is judged by: the p99 if it has one, or else its only metric.
  [[nodiscard]] const Metric& main_metric() const;
  [[nodiscard]] const Figures& main_figures() const { return medians.at(main_metric().counter); }
};

struct Results {
  std::vector<Row> rows;   ///< In the order of registration.
  std::string conditions;  ///< A sentence on how they were measured.

  [[nodiscard]] std::vector<Row> group(std::string_view name) const;
};

Results parse_results(const std::string& json);

/// For each contender that is in every row, the geometric mean of `counter`.
Figures geometric_means(const std::vector<Row>& rows, std::string_view counter);

}  // namespace perf
