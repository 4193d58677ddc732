#include "memory/pool_trimmer.hpp"

#include "memory/depot.hpp"
#include "memory/slab.hpp"
#include "memory/sleep_while.hpp"
#include "platform/sync.hpp"

#include <bulkhead/detail/task.hpp>

#include <pthread.h>

#include <array>
#include <cassert>
#include <memory>
#include <mutex>

namespace bulkhead::detail {
namespace {

// The timer thread sleeps between steps, so that the scheduler still lets it preempt workers.
constexpr Nanos pause_between_steps = 100 * microsecond;
// Looking at a slab is one cache miss.
constexpr int slabs_in_a_step = 256;

struct alignas(cache_line) Trimmers {
  Mutex mutex;
  PoolTrimmer* list = nullptr;  // Oldest first. Guarded by `mutex`.
  Atomic<PoolTrimmer*> oldest;  // A copy of `list` for threads that take no lock.
  Atomic<int> requesters;       // Threads that may be using `oldest`.
  Atomic<bool> pass_requested;  // Records have been returned since the last pass began.
};

constinit Trimmers trimmers;

void empty_depot(std::size_t lines) noexcept {
  std::array<void*, depot::magazine_records> records{};
  for (std::size_t count = 0; count < depot::magazines && depot::take(records, lines); ++count) {
    Slab::free(records);
  }
}

void release_everything() noexcept {
  for (std::size_t lines = 1; lines <= max_record_lines; ++lines) {
    empty_depot(lines);
  }
  for (Slab* slab = Slab::newest(); slab != nullptr; slab = slab->older()) {
    slab->release_free_pages();
  }
}

}  // namespace

PoolTrimmer::~PoolTrimmer() { assert(trimmers.oldest.load() != this); }

bool PoolTrimmer::pool_is_large() noexcept { return Slab::resident_bytes() > allowance; }

void PoolTrimmer::recycle(std::span<void*> records, std::size_t lines) noexcept {
  const bool is_large = pool_is_large();
  if (is_large && trimmers.oldest.load() == nullptr) {
    Slab::free(records);
    for (const void* record : records) {
      Slab::of(record).release_free_pages();
    }
    return;
  }
  if (records.size() != depot::magazine_records || !depot::put(depot::Records(records), lines)) {
    Slab::free(records);
  }
  if (is_large) {
    request_pass();
  }
}

void PoolTrimmer::request_pass() noexcept {
  if (trimmers.pass_requested.load() || trimmers.pass_requested.exchange(true)) {
    return;
  }
  trimmers.requesters.fetch_add(1);
  if (PoolTrimmer* trimmer = trimmers.oldest.load()) {
    trimmer->schedule_trim(now() + interval);
  }
  trimmers.requesters.fetch_sub(1);
}

void PoolTrimmer::attach() noexcept {
  const std::lock_guard lock(trimmers.mutex);
  PoolTrimmer** link = &trimmers.list;
  for (; *link != nullptr; link = &(*link)->younger_) {
    assert(*link != this);
  }
  *link = this;
  younger_ = nullptr;
  if (trimmers.list == this) {
    trimmers.oldest.store(this);
    trimmers.pass_requested.store(false);  // A request that found no trimmer is void.
  }
}

void PoolTrimmer::detach() noexcept {
  {
    const std::lock_guard lock(trimmers.mutex);
    PoolTrimmer** link = &trimmers.list;
    while (*link != nullptr && *link != this) {
      link = &(*link)->younger_;
    }
    if (*link == nullptr) {
      return;
    }
    *link = younger_;
    if (link != &trimmers.list) {
      return;  // Only the oldest is ever asked for a pass.
    }
    trimmers.oldest.store(trimmers.list);
    trimmers.pass_requested.store(false);
  }
  sleep_while([] { return trimmers.requesters.load() > 0; });
  if (!pool_is_large()) {
    return;
  }
  if (trimmers.oldest.load() == nullptr) {
    release_everything();
  } else {
    request_pass();
  }
}

Nanos PoolTrimmer::trim(Nanos time) noexcept {
  if (!in_pass_) {
    trimmers.pass_requested.store(false);
    in_pass_ = true;
    next_lines_ = 1;
    next_slab_ = Slab::newest();
    needs_another_pass_ = false;
  }
  if (next_lines_ <= max_record_lines) {
    empty_depot(next_lines_++);
    return time + pause_between_steps;
  }
  for (int count = 0; count < slabs_in_a_step && next_slab_ != nullptr; ++count) {
    Slab& slab = *next_slab_;
    next_slab_ = slab.older();
    const Slab::Age age = slab.grow_older();
    needs_another_pass_ |= age == Slab::Age::recent;
    if (age == Slab::Age::old) {
      slab.release_free_pages();
      break;
    }
  }
  if (next_slab_ != nullptr) {
    return time + pause_between_steps;
  }
  in_pass_ = false;
  // A request that came during the pass may have been met by one of the pass's own steps.
  return needs_another_pass_ || trimmers.pass_requested.load() ? time + interval : never;
}

// The trimmers' timer threads do not exist in the child, and one of them may have held the mutex.
void PoolTrimmer::on_fork_in_child() noexcept { std::construct_at(&trimmers); }

const int PoolTrimmer::fork_handler = pthread_atfork(nullptr, nullptr, &on_fork_in_child);

}  // namespace bulkhead::detail
