#include "parallel/arena.hpp"

#include "parallel/context_scope.hpp"
#include "platform/fork_guard.hpp"

#include <oneapi/tbb/task_group.h>

#include <algorithm>
#include <bit>
#include <cassert>
#include <cfenv>
#include <cstring>
#include <optional>
#include <utility>

namespace bulkhead::detail {

/// A oneTBB task that does nothing, for its worker to wait for. It can be made again once it has
/// run or been discarded. `arena_pool.cpp` says why ThreadSanitizer is blind to its memory.
class Arena::EmptyTask {
 public:
  /// False if there is no memory.
  bool make() noexcept {
    const auto guard = guard_first_use(was_made_);
    try {
      const tsan::Blind blind;
      handle_ = group_.emplace().defer([] {});
      return true;
    } catch (...) {
      // oneTBB counts a task before it allocates it, so this group's destructor would never return.
      std::construct_at(&group_);
      return false;
    }
  }

  void spawn() {
    const auto guard = guard_first_use(was_spawned_);
    group_->run(std::move(handle_));
  }

  /// From any thread.
  void discard() noexcept {
    tbb::task_handle last_use = std::move(handle_);
    // The waiter learns of the destruction inside oneTBB, where ThreadSanitizer cannot see.
    tsan::release(this);
    const tsan::Blind blind;
    last_use = {};
  }

  /// Runs other work of the current arena meanwhile.
  void wait() {
    group_->wait();
    tsan::acquire(this);
  }

  /// Before its thread ends, as the group refers to oneTBB's data for that thread.
  void clear() noexcept {
    const tsan::Blind blind;
    group_.reset();
  }

 private:
  // Later uses recycle the first one's memory, and take no lock of oneTBB's allocator.
  static std::optional<ForkGuard> guard_first_use(bool& was_used) noexcept {
    return std::exchange(was_used, true) ? std::nullopt : std::optional<ForkGuard>(std::in_place);
  }

  bool was_made_ = false;
  bool was_spawned_ = false;
  std::optional<tbb::task_group> group_;
  tbb::task_handle handle_;
};

Arena::Arena(const Worker& worker) : worker_(worker) {}

Arena::~Arena() = default;

void Arena::run(ArenaPool& pool, std::span<Arena* const> lane, const std::function<void()>& set_up,
                const std::function<void()>& loop) {
  pool_ = &pool;
  lane_ = lane;
  empty_task_ = std::make_unique<EmptyTask>();
  pool.attach_thread();
  TbbArena* serial = &pool.make(1);
  execute_in(*serial, [&] {
    femode_t before{};
    femode_t after{};
    fegetmode(&before);
    set_up();
    fegetmode(&after);
    // An arena imposes the settings that it was made with.
    if (std::memcmp(&before, &after, sizeof(femode_t)) != 0) {
      serial = &pool.make(1);
    }
  });
  execute_in(*serial, loop);
  empty_task_->clear();
}

void Arena::run_parallel(int seats, const ContextHook& hook,
                         const std::function<void()>& body) noexcept {
  assert(seats > 0 && offer().free == 0 && leader_ == nullptr);
  if (!prepare_to_lead(hook)) {
    body();
    return;
  }
  ++tasks_since_leftovers_;
  const auto lead = [&] {
    open_offer(seats);
    body();
    close_offer();
  };
  execute_in(*parallel_, std::cref(lead));
}

// False if the task must do without helpers.
bool Arena::prepare_to_lead(const ContextHook& hook) noexcept {
  try {
    if (parallel_ == nullptr) {
      hook_ = &hook;
      detour_ = detour_ != nullptr ? detour_ : &pool_->make(1);
      parallel_ = &pool_->make(std::clamp(static_cast<int>(lane_.size()), 2, largest));
    }
  } catch (...) {
    return false;
  }
  try {
    if (hook.capture) {
      context_ = hook.capture();
    }
    return true;
  } catch (...) {
    report_hook_error();
    return false;
  }
}

// oneTBB has no call that empties an arena. But a waiting thread steals only when nothing is
// enqueued. So this leaves a marker in one slot, and waits for it in another. A thread gets a
// second slot by coming back from another arena.
void Arena::run_leftovers(int seats_of_next_task) noexcept {
  constexpr int most_tasks_between = 64;
  if (tasks_since_leftovers_ == 0 ||
      (seats_of_next_task > 0 && tasks_since_leftovers_ < most_tasks_between)) {
    return;
  }
  if (empty_task_->make()) {  // Otherwise it tries again after its next weighted task.
    tasks_since_leftovers_ = 0;
    execute_in(*parallel_, [this] {
      empty_task_->spawn();
      execute_in(*detour_, [this] { execute_in(*parallel_, [this] { empty_task_->wait(); }); });
    });
  }
  context_.reset();
}

void Arena::open_offer(int seats) noexcept {
  Offer fresh{};
  fresh.free = std::min(seats, largest - 1);
  fresh.serial = offer().serial + 1;
  offer_.store(std::bit_cast<std::uint64_t>(fresh));
  if (disbanded_.load()) {
    close_offer();
  }
}

void Arena::set_disbanded(bool disbanded) noexcept {
  disbanded_.store(disbanded);
  if (disbanded) {
    const ForkGuard guard;  // This may be the calling thread's first use of oneTBB.
    close_offer();
  }
}

void Arena::close_offer() noexcept {
  Offer closed{};
  closed.serial = offer().serial;
  if (std::bit_cast<Offer>(offer_.exchange(std::bit_cast<std::uint64_t>(closed))).taken != 0) {
    for (Arena* helper : lane_) {
      helper->release_from(*this);
    }
  }
}

void Arena::wait_for_helpers() noexcept {
  while (const std::uint32_t helpers = helpers_.load()) {
    futex_wait(helpers_.address(), helpers, never);
  }
}

Arena::Offer Arena::offer() const noexcept { return std::bit_cast<Offer>(offer_.load()); }

bool Arena::has_lasting_offer(Nanos time) noexcept {
  const Offer current = offer();
  if (current.free == 0) {
    return false;
  }
  if (seen_serial_.load(relaxed) != current.serial) {
    seen_at_.store(time, relaxed);
    seen_serial_.store(current.serial, relaxed);
  }
  return time - seen_at_.load(relaxed) >= help_after;
}

bool Arena::sees_offer() const noexcept {
  return std::ranges::any_of(lane_, [](const Arena* leader) { return leader->offer().free != 0; });
}

bool Arena::take_seat(Nanos time) noexcept {
  return std::ranges::any_of(lane_, [&](Arena* leader) {
    return leader->has_lasting_offer(time) && take_seat_with(*leader);
  });
}

bool Arena::take_seat_with(Arena& leader) noexcept {
  if (!empty_task_->make()) {
    return false;
  }
  // All set before the seat is taken, so that the leader need not wait to release this helper.
  leader_ = &leader;
  leader.helpers_.fetch_add(1);
  held_by_.store(&leader);
  for (std::uint64_t word = leader.offer_.load(); std::bit_cast<Offer>(word).free != 0;) {
    auto next = std::bit_cast<Offer>(word);
    --next.free;
    ++next.taken;
    if (leader.offer_.compare_exchange(word, std::bit_cast<std::uint64_t>(next))) {
      return true;
    }
  }
  release_from(leader);
  leave();
  return false;
}

void Arena::help() noexcept {
  try {
    execute_in(*leader_->parallel_, [this] {
      const ContextScope context(*leader_->hook_, &leader_->context_);
      empty_task_->wait();
    });
  } catch (...) {  // It could not enter, and waits outside.
  }
  leave();
}

void Arena::leave() noexcept {
  empty_task_->wait();
  Arena& leader = *std::exchange(leader_, nullptr);
  if (leader.helpers_.fetch_sub(1) == 1) {
    futex_wake(leader.helpers_.address(), 1);
  }
}

void Arena::release_from(const Arena& leader) noexcept {
  const Arena* expected = &leader;
  if (held_by_.compare_exchange(expected, nullptr)) {
    empty_task_->discard();
  }
}

}  // namespace bulkhead::detail
