#include "queue/progress.hpp"

namespace bulkhead::detail {
namespace {

// A running holder answers within a tiny task and a cache line's round trip.
constexpr Nanos answer_time = 1 * microsecond;
// Tasks that go without a lease after one was recalled. They take long enough that the kernel's
// fences, which interrupt every CPU that runs this process, cost each about 1% at the worst.
constexpr std::uint64_t rest_after_recall = 16384;

}  // namespace

Pair ProgressCounter::read_leased() const noexcept {
  for (;;) {
    const Progress marked = Progress::from(snapshot());
    if (!marked.leased) {
      return marked.words();
    }
    const std::uint64_t steps = steps_.load();
    // If there is no recall yet, a later one will count at least these steps.
    if (lease_.load() != LeaseState{LeaseState::running, marked.head}.word()) {
      finish_recall(marked);
    } else if (is_still(marked)) {
      return marked.after(steps, true).words();
    }
  }
}

void ProgressCounter::recall() const noexcept {
  if (const Progress marked = Progress::from(snapshot()); marked.leased) {
    std::uint64_t running = LeaseState{LeaseState::running, marked.head}.word();
    lease_.compare_exchange(running, LeaseState{LeaseState::recalled, marked.head}.word());
    finish_recall(marked);
  }
}

// If the lease ends meanwhile, what this reads may be of a later one, and the last swap fails.
void ProgressCounter::finish_recall(const Progress& marked) const noexcept {
  for (const Nanos until = now() + answer_time; is_still(marked) && now() < until;) {
    cpu_relax();
  }
  std::uint64_t recalled = LeaseState{LeaseState::recalled, marked.head}.word();
  if (is_still(marked) && lease_.load() == recalled) {
    heavy_fence();
    lease_.compare_exchange(recalled, LeaseState{LeaseState::judged, steps_.load()}.word());
  }
  if (const auto state = LeaseState::from(lease_.load()); state.phase == LeaseState::judged) {
    progress_.compare_exchange(marked.words(), marked.after(state.number, false).words());
  }
}

bool ProgressCounter::begin_lease(const Progress& old, const Progress& base) noexcept {
  std::uint64_t word = lease_.load(relaxed);
  const auto state = LeaseState::from(word);
  if (state.phase != LeaseState::vacant || positions_ahead(base.head, state.number) < 0 ||
      !lease_.compare_exchange(word, LeaseState{LeaseState::running, base.head}.word())) {
    return false;
  }
  steps_.store(0, releasing);  // Whoever reads it sees that the last lease has ended.
  if (advance(old, base)) {
    return true;
  }
  lease_.store(word, releasing);
  return false;
}

std::uint64_t ProgressCounter::end_lease(const Progress& base, std::uint64_t steps) noexcept {
  const bool was_first = progress_.compare_exchange(base.words(), base.after(steps, false).words());
  const auto state = LeaseState::from(lease_.load());
  const std::uint64_t rest = state.phase == LeaseState::running ? 0 : rest_after_recall;
  // Release: pairs with the swap in begin_lease(), so that no step of this lease lands in the next.
  lease_.store(LeaseState{LeaseState::vacant, base.head + steps + rest}.word(), releasing);
  return was_first ? steps : state.number;
}

}  // namespace bulkhead::detail
