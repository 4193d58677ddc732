#include "lane/team.hpp"

#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

namespace bulkhead::detail {

struct Team::Arena {
  // An arena of one slot gets special treatment that lets a oneTBB thread in.
  explicit Arena(int workers)
      : arena(std::clamp(workers, 2, largest), std::clamp(workers, 2, largest)) {}

  tbb::task_arena arena;
  std::optional<tbb::task_group> group;
  tbb::task_handle never_run;
};

Team::Team(const Worker& worker) : worker_(worker) {}

// oneTBB's allocator reuses memory across threads, unseen by ThreadSanitizer. So the sanitizer is
// blind to the calls in which oneTBB only allocates or frees, and to no call that runs a task.
Team::~Team() {
  const tsan::Blind blind;
  arena_.reset();
}

void Team::live(std::span<Team* const> lane, const std::function<void()>& body) {
  lane_ = lane;
  arena_ = std::make_unique<Arena>(static_cast<int>(lane.size()));
  {
    const tsan::Blind blind;
    arena_->arena.execute([] {});  // Sets up the arena and this thread.
  }
  arena_->arena.execute(body);
}

void Team::open(int seats) noexcept {
  Offer fresh{};
  fresh.free = std::min(seats, largest - 1);
  fresh.serial = offer().serial + 1;
  offer_.store(std::bit_cast<std::uint64_t>(fresh));
  if (disbanded_.load()) {
    close();
  }
}

void Team::set_disbanded(bool disbanded) noexcept {
  disbanded_.store(disbanded);
  if (disbanded) {
    close();
  }
}

void Team::close() noexcept {
  Offer closed{};
  closed.serial = offer().serial;
  if (std::bit_cast<Offer>(offer_.exchange(std::bit_cast<std::uint64_t>(closed))).taken != 0) {
    for (Team* helper : lane_) {
      helper->let_go_of(*this);
    }
  }
}

void Team::wait_for_helpers() noexcept {
  while (const std::uint32_t helpers = helpers_.load()) {
    futex_wait(helpers_.address(), helpers, never);
  }
}

Team::Offer Team::offer() const noexcept { return std::bit_cast<Offer>(offer_.load()); }

bool Team::is_ripe(Nanos time) noexcept {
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

bool Team::sees_offer() const noexcept {
  return std::ranges::any_of(lane_, [](const Team* leader) { return leader->offer().free != 0; });
}

bool Team::take_seat(Nanos time) noexcept {
  return std::ranges::any_of(
      lane_, [&](Team* leader) { return leader->is_ripe(time) && take_seat_with(*leader); });
}

bool Team::take_seat_with(Team& leader) noexcept {
  try {
    const tsan::Blind blind;
    arena_->never_run = arena_->group.emplace().defer([] {});
  } catch (...) {  // The leader manages alone.
    // oneTBB counts a task before it allocates it, so this group's destructor would never return.
    std::construct_at(&arena_->group);
    return false;
  }
  // All set before the seat is taken, so that the leader need not wait to let this helper go.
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
  let_go_of(leader);
  leave();
  return false;
}

void Team::help() noexcept {
  try {
    leader_->arena_->arena.execute([this] { arena_->group->wait(); });
  } catch (...) {  // It could not enter, and waits outside.
  }
  leave();
}

void Team::leave() noexcept {
  arena_->group->wait();
  tsan::acquire(&arena_->never_run);
  Team& leader = *std::exchange(leader_, nullptr);
  if (leader.helpers_.fetch_sub(1) == 1) {
    futex_wake(leader.helpers_.address(), 1);
  }
}

void Team::let_go_of(const Team& leader) noexcept {
  const Team* expected = &leader;
  if (held_by_.compare_exchange(expected, nullptr)) {
    tbb::task_handle last_use = std::move(arena_->never_run);
    // The helper learns of the destruction inside oneTBB, where ThreadSanitizer cannot see.
    tsan::release(&arena_->never_run);
    const tsan::Blind blind;
    last_use = {};
  }
}

}  // namespace bulkhead::detail
