#include "memory/depot.hpp"

#include "memory/lock_free_stack.hpp"
#include "platform/prefetch.hpp"

#include <bulkhead/detail/task.hpp>

#include <algorithm>
#include <array>
#include <cassert>

namespace bulkhead::detail::depot {
namespace {

struct alignas(cache_line) Magazine : StackNode {
  std::array<void*, magazine_records> records{};
};

// The two stacks share a cache line, because whoever uses one then uses the other.
struct alignas(2 * cache_line) SizeClass {
  LockFreeStack<Magazine> full;
  LockFreeStack<Magazine> empty;
  Atomic<std::size_t> ever_used;
  alignas(2 * cache_line) std::array<Magazine, magazines> storage;
};

constinit std::array<SizeClass, max_record_lines> size_classes;

// Reading the stacks' line and then writing it would fetch it twice.
SizeClass& prefetch_size_class(std::size_t lines) noexcept {
  assert(lines >= 1 && lines <= max_record_lines);
  claim_lines(&size_classes[lines - 1], 1);
  return size_classes[lines - 1];
}

Magazine* pop_and_prefetch(LockFreeStack<Magazine>& stack) noexcept {
  if (const Magazine* top = stack.peek()) {
    claim_lines(top, lines_of<Magazine>);
  }
  return stack.pop();
}

Magazine* find_empty(SizeClass& size_class) noexcept {
  Magazine* magazine = pop_and_prefetch(size_class.empty);
  if (magazine != nullptr || size_class.ever_used.load(relaxed) >= magazines) {
    return magazine;
  }
  const std::size_t index = size_class.ever_used.fetch_add(1, relaxed);
  return index < magazines ? &size_class.storage[index] : nullptr;
}

}  // namespace

bool put(Records records, std::size_t lines) noexcept {
  SizeClass& size_class = prefetch_size_class(lines);
  Magazine* magazine = find_empty(size_class);
  if (magazine == nullptr) {
    return false;
  }
  std::ranges::copy(records, magazine->records.begin());
  size_class.full.push(*magazine);
  return true;
}

bool take(Records records, std::size_t lines) noexcept {
  SizeClass& size_class = prefetch_size_class(lines);
  Magazine* magazine = pop_and_prefetch(size_class.full);
  if (magazine == nullptr) {
    return false;
  }
  std::ranges::copy(magazine->records, records.begin());
  size_class.empty.push(*magazine);
  return true;
}

}  // namespace bulkhead::detail::depot
