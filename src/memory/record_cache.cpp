#include "memory/record_cache.hpp"

#include "memory/pool_trimmer.hpp"
#include "memory/slab.hpp"

#include <algorithm>
#include <new>
#include <span>

namespace bulkhead::detail {

void RecordCache::refill(std::size_t lines) {
  assert(empty());
  const depot::Records room(top_, batch);
  if (depot::take(room, lines)) {
    top_ += batch;
  } else {
    top_ += Slab::allocate(room, lines);
    std::reverse(bottom(), top_);  // Rising addresses suit the processor's prefetcher.
  }
  if (empty()) {
    throw std::bad_alloc();
  }
  for (std::size_t ahead = 1; ahead <= lookahead; ++ahead) {
    claim_lines(*(top_ - ahead), lines);
  }
}

void RecordCache::spill(std::size_t lines) noexcept {
  top_ -= batch;
  assert(top_ >= bottom());
  PoolTrimmer::recycle({top_, batch}, lines);
}

void RecordCache::flush(std::size_t lines) noexcept {
  if (!empty()) {
    PoolTrimmer::recycle({bottom(), top_}, lines);
    top_ = bottom();
  }
}

void RecordCache::put_uncached(void* record, std::size_t lines) noexcept {
  ASAN_POISON_MEMORY_REGION(record, lines * cache_line);
  PoolTrimmer::recycle({&record, 1}, lines);
}

}  // namespace bulkhead::detail
