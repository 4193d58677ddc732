#include "rows/rows.hpp"

namespace perf {

Suite all_rows() {
  Suite suite;
  add_burst_rows(suite);
  add_handoff_rows(suite);
  add_memory_rows(suite);
  add_limit_rows(suite);
  add_isolation_rows(suite);
  add_tenant_rows(suite);
  add_weight_rows(suite);
  add_counter_rows(suite);
  add_async_rows(suite);
  add_sweep_rows(suite);
  return suite;
}

Series Method::of(const Contender& contender, std::size_t reading) const {
  const auto measure = [method = run, contender](const Effort& effort) {
    return method(contender, effort);
  };
  return {contender.name,
          {name + '/' + contender.name, measure},
          reading,
          contender.name != ours().name};
}

Series Method::baseline(const std::string& label, std::size_t reading) const {
  Series series = of(ours(), reading);
  series.label = label;
  return series;
}

std::vector<Series> Method::of_peers(std::size_t reading) const {
  std::vector<Series> all;
  for (const Contender& peer : peers()) {
    all.push_back(of(peer, reading));
  }
  return all;
}

Row against_peers(const std::string& name, const std::string& unit, const Method& method,
                  Target target, std::size_t reading) {
  return {name, unit, method.of(ours(), reading), method.of_peers(reading), target};
}

std::string Shape::text() const {
  return std::to_string(submitters) + 'x' + std::to_string(lanes) + 'x' + std::to_string(workers);
}

Layout Shape::layout() const {
  return {.workers = std::vector<int>(lanes, workers), .submitters = submitters};
}

}  // namespace perf
