#include "workers/worker_threads.hpp"

#include "lane/current_task.hpp"
#include "platform/scheduling.hpp"
#include "workers/worker_loop.hpp"

#include <mutex>
#include <utility>

namespace bulkhead::detail {
namespace {

SchedulerHints apply_cpu_settings(LaneState* lane, std::span<const int> affinity, ArenaPool& pool) {
  if (lane == nullptr) {
    return SchedulerHints(CpuClass::normal);
  }
  const LaneSpec& spec = lane->spec();
  if (spec.cpu == CpuClass::background) {
    pool.start_tbb_threads();
  }
  if (!affinity.empty()) {
    set_affinity(affinity, *spec.name);
  }
  if (spec.cpu == CpuClass::background) {
    enter_idle_class(*spec.name);
  }
  const SchedulerHints hints(spec.cpu);
  if (hints.were_skipped()) {
    lane->metrics().skipped_cpu_hint();
  }
  return hints;
}

}  // namespace

WorkerThreads::WorkerThreads(Runtime& runtime, Lanes lanes, const Options& options)
    : runtime_(runtime),
      lanes_(lanes),
      on_start_(options.on_worker_start),
      on_stop_(options.on_worker_stop),
      arenas_(lanes.size()) {
  for (const auto& lane : lanes) {
    for (int index = 0; index < lane->spec().workers + lane->spec().spares; ++index) {
      Worker& worker = workers_.emplace_back(lane.get(), index, runtime.clock().now());
      worker.activity().set_lane(lane->spec().index);
      arenas_[lane->spec().index].push_back(&worker.arena());
    }
  }
  for (int index = 0; index < runtime.shared_pool().size(); ++index) {
    workers_.emplace_back(nullptr, index, runtime.clock().now());
  }
}

void WorkerThreads::start(const std::string& executor, std::optional<std::size_t> shared_stack_size,
                          const std::function<const LaneOptions&(std::size_t)>& options_of) {
  for (Worker& worker : workers_) {
    if (worker.is_shared()) {
      threads_.emplace_back(executor, "shared", shared_stack_size,
                            [this, &worker] { run(worker, {}); });
    } else {
      const LaneOptions& options = options_of(worker.home()->spec().index);
      threads_.emplace_back(
          executor, *worker.home()->spec().name, options.stack_size,
          [this, &worker, affinity = options.affinity] { run(worker, affinity); });
    }
  }
  const auto have_all_reported = [this] { return reports_.load() == workers_.size(); };
  while (!have_all_reported()) {
    all_reported_.wait(never, have_all_reported);
  }
  if (failure_) {
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
}

void WorkerThreads::run(Worker& worker, std::span<const int> affinity) noexcept {
  const CurrentTask scope(runtime_, nullptr, nullptr);
  worker.activity().set_thread();
  LaneState* lane = worker.home();
  const WorkerInfo info{lane != nullptr ? std::string_view{*lane->spec().name} : "",
                        worker.index()};
  const auto arenas =
      lane != nullptr ? std::span(arenas_[lane->spec().index]) : std::span<Arena*>();
  std::optional<SchedulerHints> hints;
  bool has_started = false;
  const auto set_up = [&] {
    hints = apply_cpu_settings(lane, affinity, arena_pool_);
    if (on_start_) {
      on_start_(info);
    }
  };
  const auto work = [&] {
    has_started = true;
    report_start(nullptr);
    run_worker(runtime_, lanes_, worker, *hints);
    if (on_stop_) {
      on_stop_(info);
    }
  };
  std::exception_ptr failure;
  try {
    ThreadContext::get();
    worker.arena().run(arena_pool_, arenas, std::cref(set_up), std::cref(work));
  } catch (...) {
    failure = std::current_exception();
  }
  if (!has_started) {
    report_start(std::move(failure));
  } else if (failure) {  // From the stop hook.
    (lane != nullptr ? lane : lanes_.front().get())->errors().report(Reason::threw, failure);
  }
}

void WorkerThreads::report_start(std::exception_ptr failure) noexcept {
  if (failure) {
    const std::lock_guard lock(failure_mutex_);
    failure_ = failure_ ? failure_ : failure;
    failure = nullptr;
  }
  if (reports_.fetch_add(1) + 1 == workers_.size()) {
    all_reported_.notify();
  }
}

void WorkerThreads::join() noexcept {
  for (const auto& lane : lanes_) {
    lane->workers().wake_all();
  }
  runtime_.shared_pool().idle().wake_all();
  threads_.clear();
  arena_pool_.clear();
}

}  // namespace bulkhead::detail
