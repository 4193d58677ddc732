#pragma once

#include "lane/lane_state.hpp"
#include "lane/worker.hpp"
#include "workers/scheduler_hints.hpp"

namespace bulkhead::detail {

/// The body of a worker thread, own or shared. It returns once the runtime stops its threads.
void run_worker(Runtime& runtime, Lanes lanes, Worker& worker, SchedulerHints hints) noexcept;

}  // namespace bulkhead::detail
