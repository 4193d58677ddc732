#include "workers/crew.hpp"

#include "lane/frame.hpp"
#include "platform/scheduling.hpp"
#include "workers/loops.hpp"

#include <utility>

namespace bulkhead::detail {
namespace {

void apply_cpu_settings(LaneCore& lane, std::span<const int> affinity, ArenaPool& pool) {
  const CpuClass cpu = lane.spec.cpu;
  if (cpu == CpuClass::background) {
    pool.start_tbb_threads();
  }
  if (!affinity.empty()) {
    set_affinity(affinity, *lane.spec.name);
  }
  if (cpu == CpuClass::background) {
    enter_idle_class(*lane.spec.name);
  } else if (cpu == CpuClass::latency && !set_slice(short_slice)) {
    lane.cpu_hint_skipped.store(true);
  }
}

}  // namespace

Crew::Crew(Host& host, const Options& options)
    : host_(host), on_start_(options.on_worker_start), on_stop_(options.on_worker_stop) {}

void Crew::start(const std::string& executor, Lanes lanes,
                 const std::function<const LaneOptions&(std::size_t)>& options_of) {
  const int cpus = available_cpus();
  for (const auto& lane : lanes) {
    start_lane(executor, *lane, options_of(lane->spec.index), cpus);
  }
  for (int index = 0; index < host_.shared_workers; ++index) {
    Worker& worker = workers_.emplace_back();
    threads_.emplace_back(executor, "shared", std::nullopt, [=, this, &worker] {
      work(
          worker, {.index = index}, {}, [] {},
          [&] { run_shared_worker(host_, lanes, worker, cpus); });
    });
  }
  const auto all_reported = [this] { return reports_.load() == threads_.size(); };
  while (!all_reported()) {
    reported_.wait(never, all_reported);
  }
  if (failure_) {
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
}

void Crew::start_lane(const std::string& executor, LaneCore& lane, const LaneOptions& options,
                      int cpus) {
  const int count = lane.spec.workers + lane.spec.spares;
  if (count == 0) {
    return;
  }
  const std::size_t first = workers_.size();
  std::vector<Arena*>& arenas = arenas_.emplace_back();
  for (int index = 0; index < count; ++index) {
    Worker& worker = workers_.emplace_back();
    worker.index = index;
    worker.lane.store(&lane);
    arenas.push_back(&worker.arena);
  }
  for (int index = 0; index < count; ++index) {
    Worker& worker = workers_[first + index];
    threads_.emplace_back(
        executor, *lane.spec.name, options.stack_size,
        [this, &worker, &lane, &arenas, index, cpus, affinity = options.affinity] {
          work(
              worker, {*lane.spec.name, index}, arenas,
              [&] { apply_cpu_settings(lane, affinity, arena_pool_); },
              [&] { run_own_worker(lane, worker, cpus); });
        });
  }
}

template <class SetUp, class Loop>
void Crew::work(Worker& worker, const WorkerInfo& info, std::span<Arena* const> arenas,
                SetUp set_up, Loop loop) noexcept {
  const Frame frame(host_, nullptr, nullptr);
  bool started = false;
  std::exception_ptr failure;
  try {
    worker.context = &ThreadContext::get();
    const auto start = [&] {
      set_up();
      if (on_start_) {
        on_start_(info);
      }
    };
    worker.arena.run(arena_pool_, arenas, start, [&] {
      started = true;
      report(nullptr);
      loop();
      if (on_stop_) {
        on_stop_(info);
      }
    });
  } catch (...) {  // A stop hook's exception has nowhere to go.
    failure = std::current_exception();
  }
  if (!started) {
    report(std::move(failure));
  }
}

void Crew::report(std::exception_ptr failure) noexcept {
  if (failure) {
    const std::lock_guard lock(mutex_);
    failure_ = failure_ ? failure_ : failure;
    failure = nullptr;
  }
  reports_.fetch_add(1);
  reported_.notify();
}

void Crew::join(Lanes lanes) noexcept {
  for (const auto& lane : lanes) {
    lane->parker.notify_all();
    lane->standby.notify_all();
  }
  host_.lobby.parker().notify_all();
  threads_.clear();
  arena_pool_.clear();
}

}  // namespace bulkhead::detail
