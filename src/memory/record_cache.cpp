#include "memory/record_cache.hpp"

#include "memory/permanent.hpp"
#include "platform/sync.hpp"
#include "platform/versioned.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <new>
#include <span>
#include <utility>

namespace bulkhead::detail {

struct RecordCache::ListNode {
  ListNode* next;
};

namespace {

/// Carries one batch of records between threads.
struct Magazine {
  Atomic<Magazine*> below;
  std::array<void*, RecordCache::batch> records;
};

/// A lock-free stack. Magazines are never freed, so a thread may read one that another has popped.
///
/// A ConcurrentQueue was rejected. Each of its producers keeps the blocks of its own peak, and
/// reuses none for as long as one consumer stands still in the middle of a dequeue.
class MagazineStack {
 public:
  void push(Magazine& magazine) noexcept {
    tsan::release(&magazine);
    Pair old{};
    do {
      old = read_versioned(top_);
      magazine.below.store(std::bit_cast<Magazine*>(old.first), relaxed);
    } while (!replace(old, &magazine));
  }

  /// Null if there is none.
  Magazine* pop() noexcept {
    for (;;) {
      const Pair old = read_versioned(top_);
      auto* magazine = std::bit_cast<Magazine*>(old.first);
      if (magazine == nullptr) {
        return nullptr;
      }
      claim_lines(magazine, lines_of<Magazine>);
      tsan::acquire(magazine);
      if (replace(old, magazine->below.load(relaxed))) {
        return magazine;
      }
    }
  }

 private:
  bool replace(Pair old, Magazine* top) noexcept {
    return top_.compare_exchange(old, {std::bit_cast<std::uint64_t>(top), old.second + 1});
  }

  AtomicPair top_{};  // The top magazine, and how often it has changed.
};

// On one cache line, because whoever uses one stack then uses the other.
struct alignas(2 * cache_line) Depot {
  MagazineStack full;
  MagazineStack empty;
  Atomic<RecordCache::ListNode*> uncached;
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
  if (Magazine* magazine = depot.full.pop()) {
    top_ = std::ranges::copy(magazine->records, top_).out;
    depot.empty.push(*magazine);
  } else if (adopted_ == nullptr) {
    adopted_ = depot.uncached.exchange(nullptr);
  }
  while (count() < batch && adopted_ != nullptr) {
    *top_++ = std::exchange(adopted_, adopted_->next);
  }
  if (empty()) {
    auto* fresh = static_cast<std::byte*>(allocate_permanent(batch * lines * cache_line));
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
  Magazine* magazine = depot.empty.pop();
  if (magazine == nullptr) {
    void* memory = allocate_permanent(sizeof(Magazine));
    if (memory == nullptr) {
      std::ranges::for_each(surplus, [&](void* record) { put_uncached(record, lines); });
      return;
    }
    magazine = new (memory) Magazine;
  }
  std::ranges::copy(surplus, magazine->records.begin());
  depot.full.push(*magazine);
}

void RecordCache::put_uncached(void* record, std::size_t lines) noexcept {
  Depot& depot = claim_depot(lines);
  auto* uncached = new (record) ListNode{depot.uncached.load()};
  while (!depot.uncached.compare_exchange(uncached->next, uncached)) {
  }
}

}  // namespace bulkhead::detail
