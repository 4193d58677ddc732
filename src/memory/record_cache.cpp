#include "memory/record_cache.hpp"

#include "memory/lasting.hpp"
#include "platform/sync.hpp"
#include "platform/versioned.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <new>
#include <span>
#include <utility>

namespace bulkhead::detail {

struct RecordCache::Aside {
  Aside* next;
};

namespace {

/// Carries one batch of records between threads.
struct Crate {
  Atomic<Crate*> below;
  std::array<void*, RecordCache::batch> records;
};

/// A lock-free stack. Crates are never freed, so a thread may read one that another has popped.
///
/// A ConcurrentQueue was rejected. Each of its producers keeps the blocks of its own peak, and
/// reuses none for as long as one consumer stands still in the middle of a dequeue.
class Crates {
 public:
  void push(Crate& crate) noexcept {
    tsan::release(&crate);
    Pair old{};
    do {
      old = read_versioned(top_);
      crate.below.store(std::bit_cast<Crate*>(old.first), relaxed);
    } while (!replace(old, &crate));
  }

  /// Null if there is none.
  Crate* pop() noexcept {
    for (;;) {
      const Pair old = read_versioned(top_);
      auto* crate = std::bit_cast<Crate*>(old.first);
      if (crate == nullptr) {
        return nullptr;
      }
      claim_lines(crate, lines_of<Crate>);
      tsan::acquire(crate);
      if (replace(old, crate->below.load(relaxed))) {
        return crate;
      }
    }
  }

 private:
  bool replace(Pair old, Crate* top) noexcept {
    return top_.compare_exchange(old, {std::bit_cast<std::uint64_t>(top), old.second + 1});
  }

  AtomicPair top_{};  // The top crate, and how often it has changed.
};

// On one cache line, because whoever uses one stack then uses the other.
struct alignas(2 * cache_line) Depot {
  Crates full;
  Crates empty;
  Atomic<RecordCache::Aside*> aside;
};

constinit std::array<Depot, max_record_lines> depots;

// Reading its line and then writing it would fetch it twice.
Depot& claim_depot(std::size_t lines) noexcept {
  claim_lines(&depots[lines - 1], 1);
  return depots[lines - 1];
}

}  // namespace

void RecordCache::refill(std::size_t lines) {
  Depot& depot = claim_depot(lines);
  if (Crate* crate = depot.full.pop()) {
    top_ = std::ranges::copy(crate->records, top_).out;
    depot.empty.push(*crate);
  } else if (adopted_ == nullptr) {
    adopted_ = depot.aside.exchange(nullptr);
  }
  while (count() < batch && adopted_ != nullptr) {
    *top_++ = std::exchange(adopted_, adopted_->next);
  }
  if (empty()) {
    auto* fresh = static_cast<std::byte*>(allocate_lasting(batch * lines * cache_line));
    if (fresh == nullptr) {
      throw std::bad_alloc();
    }
    for (std::size_t left = batch; left > 0; --left) {
      *top_++ = fresh + (left - 1) * lines * cache_line;
    }
  }
  for (std::size_t ahead = 1; ahead <= lookahead; ++ahead) {
    claim_lines(*(top_ - ahead), lines);
  }
}

void RecordCache::spill(std::size_t lines) noexcept {
  top_ -= batch;
  const std::span surplus(top_, batch);
  Depot& depot = claim_depot(lines);
  Crate* crate = depot.empty.pop();
  if (crate == nullptr) {
    void* memory = allocate_lasting(sizeof(Crate));
    if (memory == nullptr) {
      std::ranges::for_each(surplus, [&](void* record) { put_aside(record, lines); });
      return;
    }
    crate = new (memory) Crate;
  }
  std::ranges::copy(surplus, crate->records.begin());
  depot.full.push(*crate);
}

void RecordCache::put_aside(void* record, std::size_t lines) noexcept {
  Depot& depot = claim_depot(lines);
  auto* aside = new (record) Aside{depot.aside.load()};
  while (!depot.aside.compare_exchange(aside->next, aside)) {
  }
}

}  // namespace bulkhead::detail
