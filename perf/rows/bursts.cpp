// Throughput in bursts. Each shape was chosen before it was measured: add to them freely, but never
// drop one because it loses.
#include "rows/rows.hpp"

#include <fmt/format.h>

#include <deque>
#include <utility>

namespace perf {
namespace {

std::string name_of(const BurstLoad& load) {
  constexpr std::array features{
      "",          ",256-byte-capture", ",keys",     ",weight-2",      ",futures",
      ",max_wait", ",deadline",         ",stop",     ",nearly-full",   ",from-a-task",
      ",permits",  ",queued-permits",   ",try_post", ",wait_for_room", ",post_bulk"};
  static_assert(features.size() == static_cast<std::size_t>(Feature::bulk) + 1);
  return fmt::format(
      "{}x{}x{},{}{}{}{}", load.shape.submitters, load.shape.lanes, load.shape.workers, load.burst,
      features[static_cast<std::size_t>(load.feature)],
      load.work.count() == 0 ? "" : fmt::format(",{}us", load.work.count()),
      load.shared_workers == 0 ? "" : fmt::format(",{}-shared", load.shared_workers));
}

Layout layout_for(const BurstLoad& load) {
  constexpr int nearly_full_capacity = 100;
  const Shape& shape = load.shape;
  Layout layout = shape.layout();
  layout.capacity = load.feature == Feature::nearly_full || load.feature == Feature::wait_for_room
                        ? nearly_full_capacity
                        : shape.submitters * (load.burst / shape.lanes + 2);
  layout.shared_workers = load.shared_workers;
  layout.with_permits = load.feature == Feature::permit || load.feature == Feature::queued_permit;
  return layout;
}

/// Keys that reach the lanes in turn, so that a keyed burst spreads as one by handles does.
std::vector<std::string> keys_in_turn(const Pools& pools, std::size_t lanes) {
  std::vector<std::string> keys;
  for (int tenant = 100'000; keys.size() < 256; ++tenant) {
    std::string key = "tenant-" + std::to_string(tenant);
    if (pools.lane_of(key, lanes) == keys.size() % lanes) {
      keys.push_back(std::move(key));
    }
  }
  return keys;
}

void submit_from_task(Pools& pools, const Burst& burst) {
  burst.tally->expect(1, 1);  // The parent counts too, so that no two of them overlap.
  pools.post(burst.submitter % burst.lanes, [&] {
    pools.submit(burst);
    burst.tally->step(true)->take();
  });
}

void time_bursts(State& state, const BurstLoad& load, const Contender& contender) {
  const auto lanes = static_cast<std::size_t>(load.shape.lanes);
  const int tasks = effort.smoke ? std::min(load.burst, 256) : load.burst;
  std::deque<Tally> tallies;
  const auto pools = contender.start(layout_for(load));
  const auto keys =
      load.feature == Feature::key ? keys_in_turn(*pools, lanes) : std::vector<std::string>();
  const std::vector<std::stop_source> never_stopped(load.shape.submitters);
  std::vector<Burst> bursts;
  bursts.reserve(never_stopped.size());
  for (const std::stop_source& source : never_stopped) {
    bursts.push_back({load.feature, bursts.size(), static_cast<std::size_t>(tasks), lanes,
                      &tallies.emplace_back(load.work), keys, source.get_token()});
  }
  time_on_threads(state, load.shape.submitters, tasks, [&](int submitter) {
    const Burst& burst = bursts[submitter];
    if (burst.feature == Feature::nested) {
      submit_from_task(*pools, burst);
    } else {
      pools->submit(burst);
    }
    burst.tally->wait();
  });
}

void add_burst_group(const std::string& group, const std::vector<BurstLoad>& loads) {
  for (const BurstLoad& load : loads) {
    for (const Contender& contender : contenders()) {
      add_bursts(group + '/' + name_of(load) + '/' + contender.name, load, contender);
    }
  }
}

}  // namespace

void add_bursts(const std::string& name, const BurstLoad& load, const Contender& contender) {
  add_timed(name, [load, contender](State& state) { time_bursts(state, load, contender); });
}

void add_burst_rows() {
  using std::chrono_literals::operator""us;
  add_burst_group("post", {{{1, 1, 1}}, {{1, 1, 4}}, {{1, 4, 1}}, {{4, 4, 2}}});
  add_burst_group(
      "sweep",
      {{{1, 1, 1}, 100'000},  {{1, 1, 2}, 1000},    {{1, 1, 16}, 10'000},  {{1, 8, 2}, 1000},
       {{1, 64, 1}, 100'000}, {{2, 2, 1}, 10'000},  {{2, 16, 4}, 10'000},  {{4, 1, 1}, 1000},
       {{8, 2, 8}, 10'000},   {{16, 1, 4}, 1000},   {{16, 16, 1}, 10'000}, {{16, 64, 2}, 1000},
       {{1, 12, 6}, 30'000},  {{3, 5, 3}, 2500},    {{6, 40, 1}, 5000},    {{12, 3, 2}, 1500},
       {{1, 24, 2}, 6000},    {{2, 6, 12}, 20'000}, {{5, 1, 3}, 3000},     {{10, 32, 1}, 50'000}});
  add_burst_group("short", {{{1, 4, 1}, 16}, {{1, 16, 1}, 64}, {{2, 8, 2}, 32}, {{8, 4, 4}, 64}});
  add_burst_group("work", {{{1, 1, 4}, 10'000, Feature::plain, 1us},
                           {{1, 1, 2}, 16, Feature::plain, 100us},
                           {{2, 4, 4}, 64, Feature::plain, 100us}});

  std::vector<BurstLoad> features{{.feature = Feature::max_wait}, {.feature = Feature::stop_token}};
  for (const Feature feature :
       {Feature::big_capture, Feature::key, Feature::weight, Feature::future, Feature::deadline,
        Feature::nearly_full, Feature::nested, Feature::permit, Feature::queued_permit,
        Feature::try_post, Feature::wait_for_room}) {
    features.push_back({{1, 1, 2}, 1000, feature});
    features.push_back({{4, 8, 4}, 1000, feature});
  }
  // A peer keeps its pool for each lane, with as many threads in all.
  features.push_back({.shape = {1, 1, 2}, .burst = 1000, .shared_workers = 2});
  features.push_back({.shape = {4, 8, 1}, .burst = 1000, .shared_workers = 8});
  add_burst_group("features", features);

  add_bursts("costs/post_bulk/bulkhead", {.feature = Feature::bulk}, ours());
  add_bursts("costs/post_bulk/single-posts", {}, ours());
}

}  // namespace perf
