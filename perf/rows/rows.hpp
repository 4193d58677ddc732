#pragma once

#include "contenders/contender.hpp"
#include "harness/suite.hpp"

#include <chrono>
#include <functional>
#include <string>

namespace perf {

Suite all_rows();

void add_burst_rows(Suite& suite);
void add_handoff_rows(Suite& suite);
void add_memory_rows(Suite& suite);
void add_limit_rows(Suite& suite);
void add_isolation_rows(Suite& suite);
void add_tenant_rows(Suite& suite);
void add_weight_rows(Suite& suite);
void add_counter_rows(Suite& suite);
void add_async_rows(Suite& suite);
void add_sweep_rows(Suite& suite);

/// A measurement that any contender can be put through.
struct Method {
  std::string name;
  std::function<Readings(const Contender&, const Effort&)> run;

  /// Ours under another label, for a row that compares us with ourselves.
  [[nodiscard]] Series baseline(const std::string& label, std::size_t reading = 0) const;
  [[nodiscard]] Series of(const Contender& contender, std::size_t reading = 0) const;
  [[nodiscard]] std::vector<Series> of_peers(std::size_t reading = 0) const;
};

Row against_peers(const std::string& name, const std::string& unit, const Method& method,
                  Target target, std::size_t reading = 0);

struct Shape {
  int submitters = 1;
  int lanes = 1;
  int workers = 1;  ///< In each lane.

  /// Such as "1x4x2".
  [[nodiscard]] std::string text() const;
  [[nodiscard]] Layout layout() const;
};

struct Load {
  Shape shape{};
  int burst = 4096;  ///< From each submitter.
  Feature feature = Feature::plain;
  std::chrono::microseconds work{};
  int shared_workers = 0;

  [[nodiscard]] std::string text() const;
};

/// Each submitter posts a burst, waits until it has run, and starts again. Readings, in ns for
/// each task: wall time, and the time that a submitter spent submitting.
Method bursts(const Load& load);

/// One task every 200 µs, to the lanes in turn. The reading is CPU time for each task, in µs.
Method trickle(const Shape& shape);

}  // namespace perf
