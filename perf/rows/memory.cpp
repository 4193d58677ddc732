// Memory is the growth of the process's anonymous resident pages, so it includes all overheads.
#include "rows/blockage.hpp"
#include "rows/rows.hpp"
#include "rows/used_lanes.hpp"

#include <thread>

namespace perf {
namespace {

constexpr double kilobyte = 1024;

/// A queue of a million places, every one holding a `std::function`.
Readings bytes_per_place(const Effort& effort) {
  const int places = effort.scaled(1'000'000);
  const double before = resident_bytes();
  const Blockage blockage({.queue_capacity = places});
  blockage.fill();
  return {(resident_bytes() - before) / places};
}

/// Kilobytes gained from the end of the first tenth of the bursts to the end of the last.
Readings growth_over(int count, std::size_t burst_size, bool on_new_threads) {
  Tally tally(0);
  const auto pools = ours().start({.workers = {2, 2}, .capacity = static_cast<int>(burst_size)});
  const Burst burst{Feature::plain, 0, burst_size, 2, &tally, {}, {}};
  double settled = 0;
  for (int i = 0; i < count; ++i) {
    if (i == count / 10) {
      settled = resident_bytes();
    }
    if (on_new_threads) {
      std::thread([&] { pools->submit(burst); }).join();
    } else {
      pools->submit(burst);
    }
    tally.wait();
  }
  return {(resident_bytes() - settled) / kilobyte};
}

Readings growth_over_tasks(const Effort& effort) {
  return growth_over(effort.scaled(100'000), 1000, false);
}

Readings growth_over_threads(const Effort& effort) {
  return growth_over(effort.scaled(20'000), 16, true);
}

Readings kilobytes_per_idle_lane(const Effort& effort) {
  const int lanes = effort.scaled(10'000);
  const double before = resident_bytes();
  const auto executor = used_lanes(lanes);
  return {(resident_bytes() - before) / lanes / kilobyte};
}

}  // namespace

void add_memory_rows(Suite& suite) {
  const auto add = [&](const std::string& name, const char* unit, auto measure, double most) {
    suite.rows.push_back({name, unit, {ours().name, {name, measure, true}}, {}, at_most(most)});
  };
  // Leaking a byte in every 80 tasks, or a 64-byte record for each thread, would exceed this.
  constexpr double flat = 1024;
  add("memory/a full queue's place", "B", bytes_per_place, 160);
  add("memory/growth over 100 million tasks", "KB", growth_over_tasks, flat);
  add("memory/growth over 20,000 submitting threads", "KB", growth_over_threads, flat);
  add("memory/an idle lane among 10,000", "KB", kilobytes_per_idle_lane, 16);
}

}  // namespace perf
