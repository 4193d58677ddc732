#include "memory/record_cache.hpp"

#include "memory/lasting.hpp"
#include "platform/channel.hpp"
#include "platform/sync.hpp"

#include <algorithm>
#include <new>
#include <span>
#include <utility>

namespace bulkhead::detail {

// A depot never ends, and its queue frees nothing before its own end.
struct DepotTraits : moodycamel::ConcurrentQueueDefaultTraits {
  // NOLINTBEGIN(readability-identifier-naming)
  static constexpr std::size_t BLOCK_SIZE = 128;
  static constexpr std::size_t INITIAL_IMPLICIT_PRODUCER_HASH_SIZE = 0;
  // NOLINTEND(readability-identifier-naming)
  static void* malloc(std::size_t bytes) { return allocate_lasting(bytes); }
  static void free(void* /*memory*/) {}
};

using Depot = Channel<void, DepotTraits>;

struct Aside {
  Aside* next;
};

namespace {

// Both are indexed by a record's lines.
constinit std::array<Atomic<Depot*>, max_record_lines + 1> depots;
constinit std::array<Atomic<Aside*>, max_record_lines + 1> asides;

// Not a function's static, whose guard is a lock.
Depot* depot_for(std::size_t lines) noexcept {
  Depot* depot = depots[lines].load();
  if (depot != nullptr) {
    return depot;
  }
  void* memory = allocate_lasting(sizeof(Depot));
  if (memory == nullptr) {
    return nullptr;
  }
  auto* fresh = new (memory) Depot;
  return depots[lines].compare_exchange(depot, fresh) ? fresh : depot;
}

}  // namespace

struct RecordCache::Tokens {
  Depot::Producer producer;
  Depot::Consumer consumer;
  Aside* adopted = nullptr;
};

RecordCache::Tokens* RecordCache::tokens() noexcept {
  if (tokens_ == nullptr) {
    if (void* memory = allocate_lasting(sizeof(Tokens))) {
      tokens_ = new (memory) Tokens;
    }
  }
  return tokens_;
}

void RecordCache::refill(std::size_t lines) {
  Depot* depot = depot_for(lines);
  if (depot == nullptr || tokens() == nullptr) {
    throw std::bad_alloc();
  }
  count_ = depot->pop(tokens_->consumer, std::span(records_).first(batch));
  if (count_ == 0 && tokens_->adopted == nullptr) {
    tokens_->adopted = asides[lines].exchange(nullptr);
  }
  while (count_ < batch && tokens_->adopted != nullptr) {
    records_[count_++] = std::exchange(tokens_->adopted, tokens_->adopted->next);
  }
  if (count_ == 0) {
    auto* fresh = static_cast<std::byte*>(allocate_lasting(batch * lines * cache_line));
    if (fresh == nullptr) {
      throw std::bad_alloc();
    }
    for (; count_ < batch; ++count_) {
      records_[count_] = fresh + (batch - 1 - count_) * lines * cache_line;
    }
  }
  for (std::size_t ahead = 1; ahead <= std::min(count_, lookahead); ++ahead) {
    claim_lines(records_[count_ - ahead], lines);
  }
}

void RecordCache::spill(std::size_t lines) noexcept {
  count_ -= batch;
  const auto surplus = std::span(records_).subspan(count_, batch);
  Depot* depot = depot_for(lines);
  if (depot == nullptr || tokens() == nullptr || !depot->push(tokens_->producer, surplus)) {
    for (void* record : surplus) {
      put_aside(record, lines);
    }
  }
}

void RecordCache::put_aside(void* record, std::size_t lines) noexcept {
  auto* aside = new (record) Aside{asides[lines].load()};
  while (!asides[lines].compare_exchange(aside->next, aside)) {
  }
}

}  // namespace bulkhead::detail
