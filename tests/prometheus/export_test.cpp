#include <bulkhead/prometheus.hpp>

#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "awkward_names.hpp"
#include "support/process.hpp"
#include "support/rig.hpp"

namespace bulkhead::test {
namespace {

/// By name and labels, as they are written.
using Series = std::map<std::string, double>;

Series series_in(const std::string& text) {
  Series series;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with('#')) {
      const std::size_t space = line.rfind(' ');
      const bool is_new =
          series.emplace(line.substr(0, space), std::stod(line.substr(space))).second;
      EXPECT_TRUE(is_new) << line;
    }
  }
  return series;
}

std::string of_lane(const std::string& name, const std::string& lane,
                    const std::string& more = "") {
  return "bulkhead_" + name + R"({executor="api",lane=")" + lane + '"' + more + "}";
}

Options one_lane() {
  return {.name = "api", .lanes = {{.name = "db", .max_concurrency = 2, .queue_capacity = 3}}};
}

/// Lane i is named "lane-i", and has accepted i tasks.
Stats many_lanes(std::size_t count, std::size_t partitions) {
  Stats stats{.name = "api", .lanes = std::vector<LaneStats>(count), .partitions = partitions};
  for (std::size_t index = 0; index < count; ++index) {
    stats.lanes[index].name = "lane-" + std::to_string(index);
    stats.lanes[index].accepted = index;
  }
  return stats;
}

TEST(Export, ShowsAFullLaneButNotItsKeys) {
  const Rig rig(one_lane());
  rig.occupy(2);
  post_many(rig.lane, 3, nothing);
  EXPECT_FALSE(rig.lane.post("secret-tenant", nothing));
  EXPECT_FALSE(rig.executor.post("secret-stranger", nothing));

  const std::string text = prometheus_text();
  const Series series = series_in(text);
  EXPECT_EQ(series.at(of_lane("tasks_accepted_total", "db")), 5);
  EXPECT_EQ(series.at(of_lane("tasks_refused_total", "db", R"(,reason="queue_full")")), 1);
  EXPECT_EQ(series.at(of_lane("tasks_active", "db")), 2);
  EXPECT_EQ(series.at(of_lane("tasks_pending", "db")), 3);
  EXPECT_EQ(series.at(of_lane("lane_queue_capacity", "db")), 3);
  EXPECT_EQ(series.at(R"(bulkhead_bad_routes_total{executor="api"})"), 1);
  EXPECT_EQ(text.find("secret"), std::string::npos);
}

TEST(Export, SeriesExistFromTheStartAndCountersSurviveAReset) {
  Rig rig(one_lane());
  const Series at_start = series_in(prometheus_text());
  rig.occupy(2);
  post_many(rig.lane, 3, nothing);
  EXPECT_EQ(rig.executor.reset(), 3U);
  must(rig.lane.post(throwing));
  rig.release();

  const Series later = series_in(prometheus_text());
  EXPECT_TRUE(std::ranges::equal(at_start, later, {}, &Series::value_type::first,
                                 &Series::value_type::first));
  EXPECT_EQ(later.at(of_lane("tasks_accepted_total", "db")), 6);
  EXPECT_EQ(later.at(of_lane("tasks_dropped_total", "db", R"(,reason="reset")")), 3);
  EXPECT_EQ(later.at(of_lane("tasks_failed_total", "db", R"(,reason="threw")")), 1);
}

TEST(Export, NamesakesStayApartAndAnEndedExecutorLeaves) {
  Executor first(one_lane());
  const std::size_t each = series_in(prometheus_text()).size();
  Executor second(one_lane());
  EXPECT_EQ(series_in(prometheus_text()).size(), 2 * each);
  first.shutdown();
  second.dispose();
  EXPECT_TRUE(series_in(prometheus_text()).empty());
}

TEST(Export, HistogramsAreCumulativeAndInSeconds) {
  Stats stats = many_lanes(1, 1);
  for (const std::chrono::nanoseconds time : {500ns, 3'000ns, 3'500ns, 3'600'000'000'000ns}) {
    stats.lanes[0].run_time.add(time);
  }
  const Series series = series_in(prometheus_text({stats}));
  std::map<double, double> buckets;
  for (const auto& [name, value] : series) {
    if (name.starts_with("bulkhead_run_seconds_bucket")) {
      buckets[std::stod(name.substr(name.find("le=") + 4))] = value;
    }
  }
  EXPECT_EQ(buckets.lower_bound(0.9e-6)->second, 1);
  EXPECT_EQ(buckets.lower_bound(1.9e-6)->second, 1);
  EXPECT_EQ(buckets.lower_bound(3.9e-6)->second, 3);
  EXPECT_EQ(buckets.lower_bound(500)->second, 3);
  EXPECT_EQ(buckets.rbegin()->second, 4);
  EXPECT_EQ(series.at(of_lane("run_seconds_count", "lane-0")), 4);
  EXPECT_NEAR(series.at(of_lane("run_seconds_sum", "lane-0")), 3'600.000007, 1e-9);
}

TEST(Export, NamesStayTextAndPassPromtool) {
  const Executor executor(with_awkward_names({.name = "api"}));
  const std::string text = prometheus_text();
  const Series series = series_in(text);
  for (const char* label : {R"(say \"hi\"\\\n)", "café", "caf\uFFFDe9", "\uFFFD1b[2J"}) {
    EXPECT_TRUE(series.contains(of_lane("tasks_active", label))) << label;
  }
  EXPECT_FALSE(series.contains(of_lane("tasks_active", "(other)")));

  const Finished check = Process({"promtool", "check", "metrics"}, text).wait();
  EXPECT_EQ(check.status, 0) << check.out << check.err;
}

TEST(Export, ThousandsOfLanesGiveNoMoreSeriesThanAHundred) {
  Stats stats = many_lanes(5'000, 0);
  stats.lanes[700].oldest_waiting = 2s;
  stats.lanes[900].oldest_waiting = 3s;
  const Series series = series_in(prometheus_text({stats}));
  EXPECT_EQ(series.size(), series_in(prometheus_text({many_lanes(100, 0)})).size());
  EXPECT_EQ(series.at(of_lane("tasks_accepted_total", "(other)")), (64 + 4'999) * 4'936 / 2);
  EXPECT_EQ(series.at(of_lane("oldest_waiting_seconds", "(other)")), 3);
  EXPECT_EQ(series.at(R"(bulkhead_executor_folded_lanes{executor="api"})"), 4'936);
  EXPECT_EQ(series.at(R"(bulkhead_executor_slowest_folded_lane{executor="api"})"), 900);
}

TEST(Export, ATaskIsStuckOnlyIfItIsOldForItsLane) {
  Stats stats = many_lanes(5, 0);
  stats.shared_workers = 2;
  stats.shared_workers_held = 4s;
  stats.lanes[0].oldest_running = 2s;
  stats.lanes[1].oldest_running = 50s;
  stats.lanes[1].run_time.add(40s);
  for (LaneStats* folded : {&stats.lanes[2], &stats.lanes[3]}) {
    folded->oldest_running = 4s;
    folded->borrowed_workers = 1;
  }
  const std::string all_held = R"(bulkhead_executor_shared_workers_stuck{executor="api"})";
  const Series series = series_in(prometheus_text({stats}, {.max_lanes = 2}));
  EXPECT_EQ(series.at(of_lane("lane_stuck", "lane-0")), 0);
  EXPECT_EQ(series.at(of_lane("lane_stuck", "lane-1")), 0);
  EXPECT_EQ(series.at(of_lane("lane_stuck", "(other)")), 2);
  EXPECT_EQ(series.at(all_held), 1);

  std::swap(stats.lanes[1].borrowed_workers, stats.lanes[3].borrowed_workers);
  EXPECT_EQ(series_in(prometheus_text({stats})).at(all_held), 0);
}

TEST(Export, AFoldedLaneStaysFoldedHoweverBusyItGets) {
  Stats stats = many_lanes(4, 0);
  stats.lanes[3].accepted = stats.lanes[3].pending = 1'000;
  const Series series = series_in(prometheus_text({stats}, {.max_lanes = 2}));
  EXPECT_EQ(series.at(of_lane("tasks_accepted_total", "(other)")), 1'002);
}

TEST(Export, TheSmallerGroupAndTheKeptLanesGetTheirOwnSeries) {
  const auto own = [](std::size_t partitions) {
    const Series series = series_in(
        prometheus_text({many_lanes(10, partitions)}, {.max_lanes = 3, .keep = {"lane-5"}}));
    std::string digits;
    for (const char digit : std::string("0123456789")) {
      if (series.contains(of_lane("tasks_active", std::string("lane-") + digit))) {
        digits += digit;
      }
    }
    return digits;
  };
  EXPECT_EQ(own(2), "0125");
  EXPECT_EQ(own(8), "0589");
}

}  // namespace
}  // namespace bulkhead::test
