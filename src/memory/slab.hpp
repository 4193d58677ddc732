#pragma once

#include "memory/lock_free_stack.hpp"
#include "platform/sync.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace bulkhead::detail {

/// An aligned mebibyte of records of one size. This object is its header, in its first block.
///
/// A block is 64 cache lines, and no record crosses one. Each block has a word with one bit for
/// each line, which is set where a free record starts. A free record therefore holds no link, and
/// its page can go back to the system while it stays free. Whoever clears a bit owns that record,
/// so every call is lock-free, and a frozen thread withholds at most one slab from the others.
class Slab : public StackNode {
 public:
  static constexpr std::size_t bytes = std::size_t{1} << 20;

  /// Fills the start of `records`, which has room for at least 64, in order of address. Returns how
  /// many it took, which is 0 only if the system has no memory.
  static std::size_t allocate(std::span<void*> records, std::size_t lines) noexcept;
  static void free(std::span<void* const> records) noexcept;

  static Slab& of(const void* record) noexcept;
  /// The head of the list of all slabs, which only grows.
  static Slab* newest() noexcept;
  [[nodiscard]] Slab* older() const noexcept { return older_; }

  /// The size of all blocks whose records have been handed out since they were last released.
  static std::size_t resident_bytes() noexcept;

  enum class Age : std::uint8_t {
    clean,   ///< No block has become wholly free since `release_free_pages`.
    recent,  ///< One has, since `grow_older`.
    old,     ///< One has, but none since `grow_older`.
  };
  /// Turns `recent` into `old`, and returns the age before.
  Age grow_older() noexcept;
  /// Gives every page that holds only free records back to the system.
  void release_free_pages() noexcept;

 private:
  static constexpr std::size_t block_lines = 64;
  static constexpr std::size_t block_bytes = block_lines * cache_line;
  static constexpr std::size_t blocks = bytes / block_bytes;

  explicit Slab(std::size_t lines) noexcept;
  static Slab* create(std::size_t lines) noexcept;

  std::byte* start_of(std::size_t block) noexcept;
  std::size_t take(std::span<void*> records) noexcept;
  void put(std::size_t block, std::uint64_t bits) noexcept;
  void list() noexcept;
  void unlist() noexcept;
  bool claim_page(std::size_t first, std::size_t end) noexcept;
  void return_blocks(std::size_t first, std::size_t end) noexcept;

  std::size_t lines_;
  std::uint64_t whole_block_ = 0;  // A block's word when all its records are free.
  Slab* older_ = nullptr;
  Atomic<bool> listed_;  // It is on its size's stack of slabs that may have free records.
  Atomic<Age> age_{Age::clean};
  std::array<Atomic<std::uint64_t>, blocks> free_;
  std::array<Atomic<bool>, blocks> resident_;
};

}  // namespace bulkhead::detail
