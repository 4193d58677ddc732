#include "waiting/idle_set.hpp"

#include <utility>

namespace bulkhead::detail {
namespace {

// A server does more than this between two requests.
constexpr Nanos back_to_back = microsecond;

struct WakeHistory {
  Nanos last_end = 0;
  Nanos calls = 0;  // Of `wake_one`, since the last that woke a worker.
  unsigned in_a_row = 0;
};
constinit thread_local WakeHistory wake_history;

}  // namespace

unsigned IdleSet::wakes_in_a_row() noexcept { return wake_history.in_a_row; }

IdleSet::Outcome IdleSet::wake_one(bool trusts_for_ever) noexcept {
  // The workers in use gather at the low indices, so a large set need not be read to its end.
  constexpr int most_candidates = 16;
  WakeHistory& history = wake_history;
  ++history.calls;
  Slot* sleeper = nullptr;
  std::uint32_t sleepers_word = 0;
  const Slot* searcher = nullptr;
  int candidates = 0;
  const auto is_newer = [](const Slot& one, const Slot* other) {
    return other == nullptr || elapsed(other->since.load(relaxed), one.since.load(relaxed)) > 0;
  };
  for (std::size_t worker = 0; worker < size_ && candidates < most_candidates; ++worker) {
    Slot& each = slot(worker);
    const std::uint32_t word = each.word.load();
    if (word % epoch == parked || word % epoch == signalled) {
      ++candidates;
      if (is_newer(each, sleeper)) {
        sleeper = &each;
        sleepers_word = word;
      }
    } else if (word % epoch != busy && is_newer(each, searcher)) {
      searcher = &each;
    }
  }
  if (searcher == nullptr && sleeper == nullptr) {
    return Outcome::none_will_look;
  }
  const Nanos time = searcher != nullptr && trusts_for_ever ? 0 : now();
  if (searcher == nullptr ||
      (!trusts_for_ever && elapsed(searcher->since.load(relaxed), stamp(time)) > trust_time)) {
    if (sleeper == nullptr) {
      return Outcome::none_will_look;
    }
    wake(*sleeper, sleepers_word, time);
    history.in_a_row = time - history.last_end < back_to_back * std::exchange(history.calls, 0)
                           ? history.in_a_row + 1
                           : history.in_a_row / 2;
    history.last_end = now();
    --candidates;
  }
  return candidates > 0 ? Outcome::one_will_look : Outcome::all_idle_will_look;
}

// If the word has moved to another state or epoch, its worker has got up since the producer
// published, and so looks for the work anyway.
void IdleSet::wake(Slot& sleeper, std::uint32_t word, Nanos time) noexcept {
  std::uint32_t marked = word - word % epoch + signalled;
  sleeper.since.store(stamp(time), relaxed);
  if (word == marked || sleeper.word.compare_exchange(word, marked) || word == marked) {
    futex_wake(sleeper.word.address(), 1);
    sleeper.word.compare_exchange(marked, marked - signalled + woken);
  }
}

void IdleSet::wake_all() noexcept {
  for (std::size_t worker = 0; worker < size_; ++worker) {
    if (const std::uint32_t word = word_of(worker);
        word % epoch == parked || word % epoch == signalled) {
      wake(slot(worker), word, now());
    }
  }
}

void IdleSet::set_threshold(std::uint32_t idle_workers) noexcept {
  std::uint32_t counts = counts_.load();
  while (!counts_.compare_exchange(counts, counts % one_threshold + idle_workers * one_threshold)) {
  }
}

bool IdleSet::has_searcher() const noexcept {
  for (std::size_t worker = 0; worker < size_; ++worker) {
    if (const std::uint32_t state = word_of(worker) % epoch; state != busy && state != parked) {
      return true;
    }
  }
  return false;
}

std::uint32_t IdleSet::activity() const noexcept {
  std::uint32_t total = 0;
  for (std::size_t worker = 0; worker < size_; ++worker) {
    total += word_of(worker);
  }
  return total;
}

}  // namespace bulkhead::detail
