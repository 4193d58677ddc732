#include "memory/slab.hpp"

#include "memory/pages.hpp"

#include <bulkhead/detail/task.hpp>

#include <algorithm>
#include <bit>
#include <cassert>
#include <new>

namespace bulkhead::detail {
namespace {

struct alignas(cache_line) SlabStack : LockFreeStack<Slab> {};

constinit std::array<SlabStack, max_record_lines> slabs_with_free_records;
constinit Atomic<Slab*> newest_slab;
alignas(cache_line) constinit Atomic<std::size_t> resident_blocks;

}  // namespace

Slab::Slab(std::size_t lines) noexcept : lines_(lines) {
  static_assert(sizeof(Slab) <= block_bytes);
  assert(lines >= 1 && lines <= max_record_lines);
  for (std::size_t line = 0; line + lines <= block_lines; line += lines) {
    whole_block_ |= std::uint64_t{1} << line;
  }
  for (std::size_t block = 1; block < blocks; ++block) {
    free_[block].store(whole_block_, relaxed);
  }
}

Slab* Slab::create(std::size_t lines) noexcept {
  void* memory = map_aligned_pages(bytes);
  if (memory == nullptr) {
    return nullptr;
  }
  auto* slab = new (memory) Slab(lines);
  while (!newest_slab.compare_exchange(slab->older_, slab)) {
  }
  return slab;
}

Slab& Slab::of(const void* record) noexcept {
  return *std::bit_cast<Slab*>(std::bit_cast<std::uintptr_t>(record) & ~(bytes - 1));
}

Slab* Slab::newest() noexcept { return newest_slab.load(); }

std::size_t Slab::resident_bytes() noexcept { return resident_blocks.load(relaxed) * block_bytes; }

std::byte* Slab::start_of(std::size_t block) noexcept {
  return reinterpret_cast<std::byte*>(this) + block * block_bytes;
}

// A slab stays on the stack while threads take from it, so that none has to map another meanwhile.
std::size_t Slab::allocate(std::span<void*> records, std::size_t lines) noexcept {
  assert(records.size() >= block_lines);
  SlabStack& stack = slabs_with_free_records[lines - 1];
  for (;;) {
    if (Slab* top = stack.peek()) {
      if (const std::size_t count = top->take(records); count > 0) {
        return count;
      }
      if (Slab* popped = stack.pop()) {
        popped->unlist();
      }
    } else if (Slab* fresh = create(lines)) {
      fresh->list();
    } else {
      return 0;
    }
  }
}

std::size_t Slab::take(std::span<void*> records) noexcept {
  const std::size_t most_in_block = block_lines / lines_;
  std::size_t count = 0;
  for (std::size_t block = 1; block < blocks && count + most_in_block <= records.size(); ++block) {
    std::uint64_t bits = free_[block].load(relaxed) != 0 ? free_[block].exchange(0) : 0;
    if (bits != 0 && !resident_[block].load(relaxed) && !resident_[block].exchange(true, relaxed)) {
      resident_blocks.fetch_add(1, relaxed);
    }
    for (; bits != 0; bits &= bits - 1) {
      records[count++] = start_of(block) + std::countr_zero(bits) * cache_line;
    }
  }
  return count;
}

// Neighbours in `records` mostly share a block, and then they share one atomic operation.
void Slab::free(std::span<void* const> records) noexcept {
  const auto line_of = [&](std::size_t index) {
    return std::bit_cast<std::uintptr_t>(records[index]) / cache_line;
  };
  for (std::size_t index = 0; index < records.size();) {
    Slab& slab = of(records[index]);
    const std::size_t block = line_of(index) / block_lines;
    std::uint64_t bits = 0;
    for (; index < records.size() && line_of(index) / block_lines == block; ++index) {
      bits |= std::uint64_t{1} << line_of(index) % block_lines;
    }
    slab.put(block % blocks, bits);
  }
}

void Slab::put(std::size_t block, std::uint64_t bits) noexcept {
  assert(block != 0 && (bits & ~whole_block_) == 0 && "not a record of this slab");
  const std::uint64_t before = free_[block].fetch_add(bits);
  assert((before & bits) == 0 && "a record was freed twice");
  if ((before | bits) == whole_block_ && age_.load() != Age::recent) {
    age_.store(Age::recent);
  }
  list();
}

// The caller has just set bits. Either this sees `unlist`'s store, or `unlist` sees those bits.
void Slab::list() noexcept {
  if (!listed_.load() && !listed_.exchange(true)) {
    slabs_with_free_records[lines_ - 1].push(*this);
  }
}

void Slab::unlist() noexcept {
  assert(listed_.load());
  listed_.store(false);
  if (std::ranges::any_of(free_, [](const auto& word) { return word.load() != 0; })) {
    list();
  }
}

Slab::Age Slab::grow_older() noexcept {
  Age age = Age::recent;
  age_.compare_exchange(age, Age::old);
  return age;
}

// It owns a page's records while it releases the page, as if it had allocated them.
void Slab::release_free_pages() noexcept {
  if (age_.load() == Age::clean) {
    return;
  }
  age_.store(Age::clean);
  const std::size_t page_blocks = page_bytes() / block_bytes;
  for (std::size_t first = page_blocks, end = first; first < blocks; first = end += page_blocks) {
    while (end < blocks && claim_page(end, end + page_blocks)) {
      end += page_blocks;
    }
    if (end == first) {
      continue;
    }
    release_pages(start_of(first), (end - first) * block_bytes);
    std::size_t released = 0;
    for (std::size_t block = first; block < end; ++block) {
      released += resident_[block].exchange(false, relaxed) ? 1 : 0;
    }
    resident_blocks.fetch_sub(released, relaxed);
    return_blocks(first, end);
  }
}

// Takes all the records of a resident page's blocks, or none.
bool Slab::claim_page(std::size_t first, std::size_t end) noexcept {
  if (std::none_of(resident_.begin() + first, resident_.begin() + end,
                   [](const auto& resident) { return resident.load(relaxed); })) {
    return false;
  }
  for (std::size_t block = first; block < end; ++block) {
    std::uint64_t bits = free_[block].load();
    if (bits != whole_block_ || !free_[block].compare_exchange(bits, 0)) {
      return_blocks(first, block);
      return false;
    }
  }
  return true;
}

void Slab::return_blocks(std::size_t first, std::size_t end) noexcept {
  for (std::size_t block = first; block < end; ++block) {
    assert(free_[block].load() == 0);
    free_[block].store(whole_block_);
  }
  if (first != end) {
    list();
  }
}

}  // namespace bulkhead::detail
