// Memory is the growth of the process's anonymous resident pages, so it includes all overheads.
#include "rows/blockage.hpp"
#include "rows/rows.hpp"
#include "rows/used_lanes.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <thread>

namespace perf {
namespace {

constexpr double kilobyte = 1024;

double resident_bytes() {
  double size = 0;
  double resident = 0;
  double file_backed = 0;
  std::ifstream statm("/proc/self/statm");
  require(static_cast<bool>(statm >> size >> resident >> file_backed), "cannot read statm");
  return (resident - file_backed) * static_cast<double>(sysconf(_SC_PAGESIZE));
}

/// A queue of a million places, every one holding a `std::function`.
double bytes_per_place() {
  const int places = effort.scaled(1'000'000);
  const double before = resident_bytes();
  const Blockage blockage({.queue_capacity = places});
  blockage.fill();
  return (resident_bytes() - before) / places;
}

/// Kilobytes gained from the end of the first tenth of the bursts to the end of the last.
double growth_over(int count, std::size_t burst_size, bool on_new_threads) {
  Tally tally({});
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
  return (resident_bytes() - settled) / kilobyte;
}

double growth_over_tasks() { return growth_over(effort.scaled(100'000), 1000, false); }

double growth_over_threads() { return growth_over(effort.scaled(20'000), 16, true); }

double growth_over_keys() {
  constexpr int places = 1000;
  const int keys = effort.scaled(10'000'000);
  const bulkhead::Executor executor(
      {.partitions = 1, .each = {.queue_capacity = places, .fair = true}});
  double settled = 0;
  for (int key = 0; key < keys; ++key) {
    if (key % places == 0) {
      executor.drain();
    }
    if (key == keys / 10) {
      settled = resident_bytes();
    }
    require(static_cast<bool>(executor.post(key, [] {})), "refused");
  }
  executor.drain();
  return (resident_bytes() - settled) / kilobyte;
}

double kilobytes_per_idle_lane() {
  const int lanes = effort.scaled(10'000);
  const double before = resident_bytes();
  const auto executor = used_lanes(lanes);
  return (resident_bytes() - before) / lanes / kilobyte;
}

struct Probe {
  std::string_view row;
  const char* counter;
  double (*measure)();
};

constexpr std::array<Probe, 5> probes{{{"full-queue-place", "bytes", bytes_per_place},
                                       {"idle-lane-of-10000", "kilobytes", kilobytes_per_idle_lane},
                                       {"growth,100M-tasks", "kilobytes", growth_over_tasks},
                                       {"growth,10M-fair-keys", "kilobytes", growth_over_keys},
                                       {"growth,20000-threads", "kilobytes", growth_over_threads}}};

/// Memory that earlier benchmarks freed would hide growth, so a new process takes the figure.
double probe_in_new_process(const Probe& probe) {
  const std::string command = fmt::format("/proc/{}/exe --memory-probe={} {}", getpid(), probe.row,
                                          effort.smoke ? "--smoke" : "");
  FILE* const output = popen(command.c_str(), "r");
  require(output != nullptr, "cannot start the probe");
  std::array<char, 64> line{};
  const bool has_line = std::fgets(line.data(), line.size(), output) != nullptr;
  require(pclose(output) == 0 && has_line, "the probe failed");
  return std::stod(line.data());
}

}  // namespace

double probe_memory(const std::string& row) {
  const auto* const probe = std::ranges::find(probes, row, &Probe::row);
  require(probe != probes.end(), "--memory-probe takes the name of a memory row");
  return probe->measure();
}

void add_memory_rows() {
  for (const Probe& probe : probes) {
    add_figure(fmt::format("memory/{}/bulkhead", probe.row), probe.counter, [&probe] {
      return probe_in_new_process(probe);
    })->Repetitions(1);
  }
}

}  // namespace perf
