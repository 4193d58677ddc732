#pragma once

#include <bulkhead/detail/export.hpp>
#include <bulkhead/stats.hpp>

#include <prometheus/collectable.h>
#include <prometheus/metric_family.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// The counters of every live executor, for Prometheus. Link to `bulkhead::prometheus`.
// docs/metrics.md lists the series. Every call is thread-safe and never blocks a task.
namespace bulkhead {

/// Bounds the number of series. Lanes that get none of their own are folded into
/// `lane="(other)"`. The choice depends only on these options and on the executor's lanes, so a
/// folded lane stays folded, and the counters of `(other)` never go down.
struct ExportOptions {
  /// How many lanes of each executor get their own series, at about 100 series a lane. Partitions
  /// or named lanes go first, whichever are fewer, in order of their index.
  std::size_t max_lanes = 64;
  /// The names of lanes that get their own series on top of those.
  std::vector<std::string> keep{};
};

/// For an existing `prometheus::Exposer`. The exposer holds only a weak pointer, so keep this
/// alive.
class BULKHEAD_API PrometheusCollectable : public ::prometheus::Collectable {
 public:
  explicit PrometheusCollectable(ExportOptions options = {}) : options_(std::move(options)) {}

  [[nodiscard]] std::vector<::prometheus::MetricFamily> Collect() const override;

 private:
  ExportOptions options_;
};

/// The `Content-Type` to send with `prometheus_text()`.
inline constexpr std::string_view prometheus_content_type =
    "text/plain; version=0.0.4; charset=utf-8";

/// The body of a `/metrics` reply, for an existing HTTP handler.
BULKHEAD_API std::string prometheus_text(const ExportOptions& options = {});

/// The same for chosen executors, picked from `all_stats()`.
BULKHEAD_API std::string prometheus_text(const std::vector<Stats>& executors,
                                         const ExportOptions& options = {});

}  // namespace bulkhead
