#pragma once

#include "contenders/contender.hpp"
#include "harness/measure.hpp"

#include <string>

namespace perf {

void add_server_rows();
void add_quiet_rows();
void add_burst_rows();
void add_handoff_rows();
void add_async_rows();
void add_tenant_rows();
void add_fair_rows();
void add_limit_rows();
void add_compose_rows();
void add_weight_rows();
void add_counter_rows();
void add_memory_rows();
void add_overload_rows();

/// Takes the figure of one memory row in this process, which must be new.
double probe_memory(const std::string& row);

struct Shape {
  int submitters = 1;
  int lanes = 1;
  int workers = 1;  ///< In each lane.

  [[nodiscard]] Layout layout() const {
    return {.workers = std::vector<int>(lanes, workers), .submitters = submitters};
  }
};

struct BurstLoad {
  Shape shape{};
  int burst = 4096;  ///< Tasks from each submitter.
  Feature feature = Feature::plain;
  std::chrono::microseconds work{};
  int shared_workers = 0;
};

/// Each submitter posts a burst, waits until it has run, and starts again. An iteration is a task.
void add_bursts(const std::string& name, const BurstLoad& load, const Contender& contender);

}  // namespace perf
