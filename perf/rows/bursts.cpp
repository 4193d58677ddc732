// Throughput: the method behind every row of bursts, and the rows on the four main shapes.
#include "rows/rows.hpp"

#include <barrier>
#include <deque>
#include <thread>
#include <utility>

namespace perf {
namespace {

std::string feature_text(Feature feature) {
  constexpr std::array names{
      "",           ", 256-byte capture", ", string keys", ", weight 2",      ", futures",
      ", max_wait", ", deadline",         ", stop token",  ", nearly full",   ", from a task",
      ", permits",  ", queued permits",   ", try_post",    ", wait_for_room", ", post_bulk"};
  static_assert(names.size() == static_cast<std::size_t>(Feature::bulk) + 1);
  return names[static_cast<std::size_t>(feature)];
}

Layout layout_for(const Load& load) {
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

struct Lap {
  double tasks = 0;
  std::chrono::nanoseconds submitting{};
  Clock::time_point start = Clock::now();
  Clock::time_point end = start;
};

Lap repeat_for(Pools& pools, const Burst& burst, Clock::time_point until) {
  Lap lap;
  do {
    if (burst.feature == Feature::nested) {
      submit_from_task(pools, burst);
    } else {
      pools.submit(burst);
    }
    lap.submitting += Clock::now() - lap.end;
    burst.tally->wait();
    lap.tasks += static_cast<double>(burst.tasks);
    lap.end = Clock::now();
  } while (lap.end < until);
  return lap;
}

Readings time_bursts(const Load& load, const Contender& contender, const Effort& effort) {
  const auto submitters = static_cast<std::size_t>(load.shape.submitters);
  const auto lanes = static_cast<std::size_t>(load.shape.lanes);
  const auto tasks =
      static_cast<std::size_t>(effort.smoke ? std::min(load.burst, 256) : load.burst);
  std::deque<Tally> tallies;
  const auto pools = contender.start(layout_for(load));
  const auto keys =
      load.feature == Feature::key ? keys_in_turn(*pools, lanes) : std::vector<std::string>();

  Clock::time_point until;
  auto phase_time = effort.time / 4;  // First the warm-up.
  std::barrier phase(load.shape.submitters, [&]() noexcept {
    until = Clock::now() + std::exchange(phase_time, effort.time);
  });
  std::vector<Lap> laps(submitters);
  std::vector<std::jthread> threads;
  for (std::size_t i = 0; i < submitters; ++i) {
    threads.emplace_back([&, i, tally = &tallies.emplace_back(steps_for(load.work))] {
      const std::stop_source never_stopped;
      const Burst burst{load.feature, i, tasks, lanes, tally, keys, never_stopped.get_token()};
      for (int pass = 0; pass < 2; ++pass) {
        phase.arrive_and_wait();
        laps[i] = repeat_for(*pools, burst, until);
      }
    });
  }
  threads.clear();

  Lap total = laps.back();
  laps.pop_back();
  for (const Lap& lap : laps) {
    total = {total.tasks + lap.tasks, total.submitting + lap.submitting,
             std::min(total.start, lap.start), std::max(total.end, lap.end)};
  }
  return {to_ns(total.end - total.start) / total.tasks, to_ns(total.submitting) / total.tasks};
}

}  // namespace

std::string Load::text() const {
  return shape.text() + ", bursts of " + std::to_string(burst) + feature_text(feature) +
         (work.count() == 0 ? "" : ", " + std::to_string(work.count()) + " µs tasks") +
         (shared_workers == 0 ? "" : ", " + std::to_string(shared_workers) + " shared workers");
}

Method bursts(const Load& load) {
  return {load.text(), [load](const Contender& contender, const Effort& effort) {
            return time_bursts(load, contender, effort);
          }};
}

void add_burst_rows(Suite& suite) {
  suite.means.push_back({"post", ratio_of(3)});
  for (const Shape& shape : {Shape{1, 1, 1}, Shape{1, 1, 4}, Shape{1, 4, 1}, Shape{4, 4, 2}}) {
    Row row = against_peers("post/" + shape.text(), "ns", bursts({shape}), ratio_of(2));
    row.mean = "post";
    row.headline = "post, " + shape.text() + " (submitters, lanes, workers)";
    suite.rows.push_back(row);
  }

  const Shape four_lanes{1, 4, 1};
  suite.rows.push_back({"key/string key, 1x4x1",
                        "ns",
                        bursts({.shape = four_lanes, .feature = Feature::key}).of(ours()),
                        {bursts({four_lanes}).baseline("by handle")},
                        cost_within(1.5)});
  suite.rows.push_back({"bulk/post_bulk of 256, 1x1x1",
                        "ns",
                        bursts({.feature = Feature::bulk}).of(ours()),
                        {bursts({}).baseline("single post")},
                        ratio_of(2)});
}

}  // namespace perf
