#pragma once

#include "lane/lane_core.hpp"
#include "lane/worker.hpp"

// The bodies of the worker threads. Each returns once the host is `stopping`.
namespace bulkhead::detail {

/// `cpus` is how many the process may use.
void run_own_worker(LaneCore& lane, Worker& worker, int cpus) noexcept;

void run_shared_worker(Host& host, Lanes lanes, Worker& worker, int cpus) noexcept;

/// More would only take CPUs from those who make the work.
constexpr unsigned most_spinners(int cpus) noexcept { return cpus > 3 ? cpus / 2 : 1; }

}  // namespace bulkhead::detail
