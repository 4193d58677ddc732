#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

// A trial measures one contender once. A row compares the medians of trials.
namespace perf {

/// How long a trial runs.
struct Effort {
  std::chrono::nanoseconds time = std::chrono::milliseconds(50);
  bool smoke = false;

  /// For trials that are sized by a count and not by time.
  [[nodiscard]] int scaled(int count) const { return smoke ? count / 100 : count; }
};

/// What one run of a trial found. The trial says what each place means.
using Readings = std::array<double, 4>;

struct Trial {
  std::string name;  ///< Trials of one name are one trial, which rows share.
  std::function<Readings(const Effort&)> run;
  bool once = false;  ///< Too long to repeat, and not a timing.
};

/// One of a trial's readings, over all repetitions.
struct Series {
  std::string label;
  Trial trial;
  std::size_t reading = 0;
  bool is_peer = false;
};

struct Target {
  enum class Kind { none, ratio, cost, ceiling, margin };
  Kind kind = Kind::none;
  double value = 0;
};

/// We are at least this many times as good as the reference.
constexpr Target ratio_of(double least) { return {Target::Kind::ratio, least}; }
/// We cost at most this many times the reference.
constexpr Target cost_within(double most) { return {Target::Kind::cost, most}; }
/// Our figure is at most this, in the row's unit.
constexpr Target at_most(double most) { return {Target::Kind::ceiling, most}; }
/// Our figure is at most this far above the reference, in the row's unit.
constexpr Target margin_of(double most) { return {Target::Kind::margin, most}; }
/// Not behind by more than noise, which is taken to be 10%.
inline constexpr Target level = ratio_of(0.9);

struct Row {
  std::string name;  ///< "group/what".
  std::string unit;
  Series ours;
  std::vector<Series> references{};  ///< The best of them is the one that counts.
  Target target{};
  std::vector<Series> ranked_by{};  ///< If given, one for each reference: these say which is best.
  std::string mean{};               ///< The geometric mean that the row is part of.
  std::string headline{};           ///< Its caption in the chart, if it is shown there.
  bool higher_is_better = false;
};

struct Mean {
  std::string name;
  Target target;
};

struct Suite {
  std::vector<Row> rows;
  std::vector<Mean> means;
};

}  // namespace perf
