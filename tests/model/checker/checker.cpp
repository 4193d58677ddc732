#include "checker/checker.hpp"

#include "checker/run.hpp"
#include "checker/thread_locals.hpp"
#include "checker/trace.hpp"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <limits>
#include <memory>
#include <numeric>
#include <utility>

// Not relacy.hpp, which redefines `new`, `free` and `errno`. The order is that header's.
// clang-format off
#include <relacy/base.hpp>
#include <relacy/context.hpp>
#include <relacy/context_base_impl.hpp>
#include <relacy/atomic.hpp>
#include <relacy/var.hpp>
#include <relacy/stdlib/mutex.hpp>
#include <relacy/stdlib/condition_variable.hpp>
#include <relacy/stdlib/event.hpp>
// clang-format on

namespace bulkhead::model {

struct Cell {
  void* address;
  std::size_t mirrored_bytes;  // Of a plain field, which is kept equal to the latest value.
  rl::atomic_data* atomic;
  rl::var_data* plain;
  unsigned latest;
  std::array<Word, rl::atomic_history_size> history;
};

namespace {

constexpr int most_threads = 12;
constexpr unsigned most_steps = 20'000;
constexpr std::int64_t no_limit = std::numeric_limits<std::int64_t>::max();
constexpr unsigned cell_bits = 11;

struct Fiber {
  const void* sleeps_on = nullptr;
  std::int64_t sleeps_until = no_limit;
  int steps_to_freeze = 0;
};

// What starts afresh with each execution.
struct Execution {
  std::array<Fiber, most_threads> fibers{};
  std::size_t cell_count = 0;
  std::size_t allocated = 0;
  std::int64_t clock = 1'000'000'000;
  std::int64_t clock_step = 0;
  int started = 0;
  int awaits_idle = -1;  // The thread in `wait_until_idle`.
  bool thawed = false;
};

struct Checker {
  void (*scenario)() = nullptr;
  Explorer* explorer = nullptr;
  std::string mutation;
  std::array<std::string, 3> weakened;  // A file, a function and an operation.
  bool met_mutation = false;

  Execution now;
  Handle serial = 0;  // Of the execution, so that a static object's old handle is not followed.
  std::array<Cell, 1U << cell_bits> cells{};
  alignas(128) std::array<std::byte, 1U << 20> memory{};
  ThreadLocals thread_locals{most_threads};
  Trace trace;
};

Checker checker;

rl::thread_info_base& running() { return *rl::ctx().threadx_; }
Fiber& this_fiber() { return checker.now.fibers[this_thread()]; }

[[noreturn]] void report(const char* why) {
  if (checker.mutation.empty()) {
    checker.trace.print();
  }
  std::printf("fault in execution %lu: %s\n",
              checker.explorer->enumerated() + std::max(checker.explorer->sampled(), 1UL), why);
  std::fflush(stdout);
  std::_Exit(1);
}

void note(const char* operation, const void* address, Word value, const Site& site) {
  checker.trace.add({this_thread(), operation, address, value, site});
}

// False if the time ran out.
bool block(const void* address, bool timed) {
  this_fiber().sleeps_on = address;
  const rl::unpark_reason reason = rl::ctx().park_current_thread(timed, false, false, RL_INFO);
  checker.thread_locals.switch_to(this_thread());
  this_fiber().sleeps_on = nullptr;
  return reason == rl::unpark_reason_normal;
}

void rouse(int thread) {
  checker.now.fibers[thread].sleeps_on = nullptr;
  rl::ctx().unpark_thread(thread, false, RL_INFO);
}

// Where another thread may get a turn.
void step() {
  if (int& left = this_fiber().steps_to_freeze; left > 0 && --left == 0 && !checker.now.thawed) {
    note("freeze", nullptr, 0, Site());
    block(&checker.now.thawed, false);
  }
  rl::ctx().sched();
  checker.thread_locals.switch_to(this_thread());
}

// Other threads may have freed the object while this one waited for its turn.
void step_to(const Cell& cell, const Site& site) {
  step();
  const bool alive =
      cell.mirrored_bytes != 0
          ? std::memcmp(cell.address, &cell.history[cell.latest], cell.mirrored_bytes) == 0
          : *static_cast<Handle*>(cell.address) != destroyed;
  require(alive, "an atomic was used after it was freed", site);
}

std::memory_order weaken(std::memory_order order, const char* operation, const Site& site) {
  const auto& [file, function, weakened] = checker.weakened;
  if (function.empty() || order == std::memory_order_relaxed || weakened != operation ||
      function != function_name(site) || file != file_name(site)) {
    return order;
  }
  checker.met_mutation = true;
  return std::memory_order_relaxed;
}

void write(Cell& cell, unsigned index, Word value) {
  cell.latest = index;
  cell.history[index] = value;
  std::memcpy(cell.address, &value, cell.mirrored_bytes);
}

// Its first value is older than anything that any thread has done.
Cell& make_cell(void* address, std::size_t mirrored_bytes, Word initial) {
  require(checker.now.cell_count < checker.cells.size(), "the checker has too few cells");
  Cell& cell = checker.cells[checker.now.cell_count++];
  cell = {address, mirrored_bytes, rl::ctx().atomic_ctor(address), nullptr, 0, {}};
  write(cell, running().atomic_init(cell.atomic), initial);
  auto& first =
      static_cast<rl::atomic_data_impl<most_threads>*>(cell.atomic)->history_[cell.latest];
  std::ranges::fill(first.first_seen_order_, std::numeric_limits<rl::timestamp_t>::max());
  return cell;
}

Cell* find_cell(const void* address) {
  for (std::size_t index = checker.now.cell_count; index-- > 0;) {
    if (checker.cells[index].address == address) {
      return &checker.cells[index];
    }
  }
  return nullptr;
}

void* run_fiber(void* body) {
  const std::unique_ptr<std::function<void()>> owned(static_cast<std::function<void()>*>(body));
  checker.thread_locals.start(this_thread());
  checker.thread_locals.switch_to(this_thread());
  (*owned)();
  *owned = nullptr;
  checker.thread_locals.end_thread();
  return nullptr;
}

// The running thread goes on until it blocks, and then the one that is first in rank. A thread
// that is passed over comes last, and so stands still until the rest block or the explorer picks
// it.
class Scheduler : public rl::scheduler<Scheduler, rl::scheduler_thread_info, most_threads> {
 public:
  using task_t = int;
  using scheduler::scheduler;

  rl::thread_id_t iteration_begin_impl() {
    std::iota(rank_.begin(), rank_.end(), 0);
    last_rank_ = most_threads;
    return 0;
  }
  static bool iteration_end_impl() { return !checker.explorer->advance(); }

  rl::thread_id_t schedule_impl(rl::unpark_reason& reason, unsigned yields) {
    auto& line = running_threads;
    if (line.empty() && checker.now.awaits_idle >= 0) {
      unpark_thread(std::exchange(checker.now.awaits_idle, -1));
      reason = rl::unpark_reason_timeout;
      return line.back();
    }
    // Once the scenario is over, the order in which unused threads end is of no interest.
    const bool is_over = threads_[0].state_ == rl::thread_state_finished;
    const std::size_t pick =
        checker.explorer->choose_seldom(is_over ? 1 : line.size() + timed_thread_count_);
    if (thread_->state_ == rl::thread_state_running) {
      if (pick == 0 && yields == 0) {
        return thread_->index_;
      }
      rank_[thread_->index_] = ++last_rank_;
    }
    if (pick >= line.size()) {
      unpark_thread(timed_threads_[pick - line.size()]->index_);
      reason = rl::unpark_reason_timeout;
      return line.back();
    }
    std::sort(line.begin(), line.end(),
              [&](int one, int other) { return rank_[one] < rank_[other]; });
    // The first in rank is a departure only for a thread that could have gone on.
    const bool could_go_on = thread_->state_ == rl::thread_state_running && yields == 0;
    return line[could_go_on ? pick - 1 : pick];
  }

  // Relacy asks only whether a load goes back one more value.
  static unsigned rand_impl(unsigned limit, rl::sched_type /*type*/) {
    return checker.explorer->choose(limit);
  }

  static rl::iteration_t iteration_count_impl() { return 1; }
  void get_state_impl(std::ostream& /*state*/) {}
  void set_state_impl(std::istream& /*state*/) {}
  void on_thread_block(rl::thread_id_t /*thread*/, bool /*yields*/) {}

 private:
  std::array<int, most_threads> rank_{};
  int last_rank_ = 0;
};

// Relacy's `new` knows nothing of alignment, or of memory that the process keeps for good.
struct PlainHeap : rl::context {
  static void use() { rl::ctx().*(&PlainHeap::disable_alloc_) = 1; }
};

struct Suite : rl::test_suite<Suite, 1> {
  static constexpr rl::thread_id_t dynamic_thread_count = most_threads - 1;

  static void before() {
    PlainHeap::use();
    checker.now = {};
    checker.serial = checker.serial % (destroyed >> (cell_bits + 1)) + 1;
    checker.trace.clear();
    // A slow clock makes the same tasks look like a fast stream.
    checker.now.clock_step = std::array{100'000, 2'000, 100}[choose(3)];
  }

  static void thread(unsigned /*index*/) { run_fiber(new std::function<void()>(checker.scenario)); }

  static void after() {
    for (const Cell& cell : std::span(checker.cells).first(checker.now.cell_count)) {
      rl::ctx().atomic_dtor(cell.atomic);
      if (cell.plain != nullptr) {
        rl::ctx().var_dtor(cell.plain);
      }
    }
  }
};

}  // namespace

void fail(const char* why, const Site& site) {
  note("fault", nullptr, 0, site);
  report(why);
}

bool mutated(const char* name) noexcept {
  const bool is_on = checker.mutation == name;
  checker.met_mutation |= is_on;
  return is_on;
}

Cell& cell_of(Handle& handle, Word initial, const Site& site) {
  require(handle != destroyed, "an object was used after it was freed", site);
  if (handle >> cell_bits != checker.serial) {
    handle = checker.serial << cell_bits | checker.now.cell_count;
    return make_cell(&handle, 0, initial);
  }
  return checker.cells[handle % checker.cells.size()];
}

Cell& cell_at(void* address, std::size_t size) {
  if (Cell* cell = find_cell(address); cell != nullptr && cell->mirrored_bytes == size) {
    return *cell;
  }
  Word initial = 0;
  std::memcpy(&initial, address, size);
  return make_cell(address, size, initial);
}

Word load(Cell& cell, std::memory_order order, const Site& site) {
  step_to(cell, site);
  order = weaken(order, "load", site);
  const unsigned index =
      order == std::memory_order_relaxed   ? running().atomic_load_relaxed(cell.atomic)
      : order == std::memory_order_acquire ? running().atomic_load_acquire(cell.atomic)
                                           : running().atomic_load_seq_cst(cell.atomic);
  note(index == cell.latest ? "load" : "stale load", cell.address, cell.history[index], site);
  return cell.history[index];
}

void store(Cell& cell, Word value, std::memory_order order, const Site& site) {
  step_to(cell, site);
  order = weaken(order, "store", site);
  write(cell,
        order == std::memory_order_relaxed   ? running().atomic_store_relaxed(cell.atomic)
        : order == std::memory_order_release ? running().atomic_store_release(cell.atomic)
                                             : running().atomic_store_seq_cst(cell.atomic),
        value);
  note("store", cell.address, value, site);
}

Word begin_update(Cell& cell, const Site& site) {
  step_to(cell, site);
  return cell.history[cell.latest];
}

void finish_update(Cell& cell, Word value, std::memory_order order, const Site& site) {
  order = weaken(order, "update", site);
  const auto update =
      order == std::memory_order_relaxed   ? &rl::thread_info_base::atomic_rmw_relaxed
      : order == std::memory_order_acquire ? &rl::thread_info_base::atomic_rmw_acquire
      : order == std::memory_order_release ? &rl::thread_info_base::atomic_rmw_release
      : order == std::memory_order_acq_rel ? &rl::thread_info_base::atomic_rmw_acq_rel
                                           : &rl::thread_info_base::atomic_rmw_seq_cst;
  bool was_unseen = false;
  write(cell, (running().*update)(cell.atomic, was_unseen), value);
  note("update", cell.address, value, site);
}

void give_up_update(Cell& cell, std::memory_order order, const Site& site) {
  order = weaken(order, "update", site);
  if (order == std::memory_order_relaxed || order == std::memory_order_release) {
    running().atomic_load_relaxed_rmw(cell.atomic);
  } else {
    running().atomic_load_acquire_rmw(cell.atomic);
  }
  note("no update", cell.address, cell.history[cell.latest], site);
}

void access(Cell& cell, bool writes, const Site& site) {
  if (cell.plain == nullptr) {
    cell.plain = rl::ctx().var_ctor();
  }
  note(writes ? "write" : "read", cell.address, 0, site);
  require(writes ? cell.plain->store(running()) : cell.plain->load(running()), "a data race", site);
}

void* allocate(std::size_t bytes) noexcept {
  const std::size_t start = checker.now.allocated;
  checker.now.allocated += (bytes + 127) / 128 * 128;
  require(checker.now.allocated <= checker.memory.size(), "the checker has too little memory");
  return std::memset(&checker.memory[start], 0, bytes);
}

int start_thread(std::function<void()> body) {
  require(++checker.now.started < most_threads, "the checker has too few threads");
  rl::ctx().create_thread(&run_fiber, new std::function<void()>(std::move(body)));
  return most_threads - checker.now.started;  // Relacy hands them out from the last.
}

int this_thread() noexcept { return running().index_; }

void yield() {
  rl::ctx().yield(1, RL_INFO);
  checker.thread_locals.switch_to(this_thread());
}

void sleep(const void* address, std::uint32_t expected, std::int64_t until) {
  step();
  const Cell* cell = find_cell(address);
  require(cell != nullptr, "a thread sleeps on a word that it never read");
  if (cell->history[cell->latest] == expected) {
    note("sleep", address, expected, Site());
    this_fiber().sleeps_until = until;
    if (!block(address, until != no_limit)) {
      checker.now.clock = std::max(checker.now.clock, until);
    }
    this_fiber().sleeps_until = no_limit;
  }
}

void wake(const void* address, int threads) {
  step();
  std::array<int, most_threads> sleepers{};
  int count = 0;
  for (int thread = 0; thread < most_threads; ++thread) {
    if (checker.now.fibers[thread].sleeps_on == address) {
      sleepers[count++] = thread;
    }
  }
  const int first = threads < count ? choose(count) : 0;
  for (int woken = 0; woken < std::min(threads, count); ++woken) {
    const int thread = sleepers[(first + woken) % count];
    note("wake", address, thread, Site());
    rouse(thread);
  }
}

void wait_until_idle() {
  // Relacy takes it for a deadlock if all sleeps are untimed, and the explorer may end a timed one.
  for (checker.now.awaits_idle = this_thread(); checker.now.awaits_idle >= 0;) {
    block(&checker.now.awaits_idle, true);
  }
}

void advance_clock(std::int64_t nanoseconds) noexcept {
  checker.now.clock += nanoseconds;
  for (int thread = 0; thread < most_threads; ++thread) {
    if (const Fiber& fiber = checker.now.fibers[thread];
        fiber.sleeps_until <= checker.now.clock && fiber.sleeps_on != nullptr) {
      rouse(thread);
    }
  }
}

std::int64_t read_clock() noexcept { return checker.now.clock += checker.now.clock_step; }

int choose(int options) { return static_cast<int>(checker.explorer->choose(options)); }

void freeze_within(int steps) { this_fiber().steps_to_freeze = 1 + choose(steps); }

void thaw() {
  checker.now.thawed = true;
  wake(&checker.now.thawed, most_threads);
}

bool explore(void (*scenario)(), Explorer& explorer, const std::string& mutation) {
  checker.scenario = scenario;
  checker.explorer = &explorer;
  checker.mutation = mutation;
  std::istringstream parts(mutation);
  for (std::string& part : checker.weakened) {
    std::getline(parts, part, ':');
  }
  for (const int crash : {SIGSEGV, SIGBUS, SIGABRT}) {
    std::signal(crash, [](int) { report("a crash"); });
  }

  std::ostream nowhere(nullptr);
  rl::test_params params;
  params.output_stream = &nowhere;
  params.progress_stream = &nowhere;
  params.execution_depth_limit = most_steps;
  const rl::test_result_e result = rl::run_test<Suite, Scheduler>(params, nowhere, false);
  if (result != rl::test_result_success) {
    report(result == rl::test_result_deadlock   ? "every thread is asleep"
           : result == rl::test_result_livelock ? "a thread spins for ever"
                                                : rl::test_result_str(result));
  }
  return checker.met_mutation;
}

}  // namespace bulkhead::model
