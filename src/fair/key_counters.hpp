#pragma once

#include "fair/key_rules.hpp"
#include "platform/sync.hpp"

#include <array>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace bulkhead::detail {

/// What each key has in a fair lane, in a form that submitters read and change with no lock.
///
/// It is a set-associative table of fixed size, with four cells for each task that the lane may
/// hold. A cell belongs to a key only while its counts are above zero, so nothing is ever removed.
/// Each task remembers its cell. Racing submitters may give one key two cells, whose counts then
/// add up. If a key's whole set is taken by others, its task goes uncounted, which errs towards
/// accepting. A strand that has tasks takes a cell too, in which they all count as waiting.
///
/// Keys are hashed with a secret of the table's own, so clients cannot make them collide.
class KeyCounters {
 public:
  using Cell = std::uint32_t;
  static constexpr Cell no_cell = ~Cell{0};

  struct Lookup {
    KeyLoad load;
    Cell cell = no_cell;     ///< The key's own, or else a free one.
    std::uint64_t word = 0;  ///< As it was read.
  };

  /// Throws `std::bad_alloc`.
  explicit KeyCounters(std::size_t most_tasks);

  [[nodiscard]] std::uint64_t hash(std::string_view key) const noexcept;
  [[nodiscard]] std::uint64_t hash(std::uint64_t key_hash, std::uint64_t strand) const noexcept;

  [[nodiscard]] Lookup find(std::uint64_t hash) const noexcept {
    const Cell first = first_cell(hash);
    prefetch_key(hash);
    Lookup found;
    for (Cell cell = first; cell < first + ways; ++cell) {
      const std::uint64_t seen = word(cell).load(relaxed);
      const bool is_free = seen % one_tag == 0;
      const bool is_own = !is_free && seen / one_tag == hash / one_tag;
      if (is_own) {
        found.load.held += static_cast<std::int64_t>(seen % one_tag / one_held);
        found.load.waiting += static_cast<std::int64_t>(seen % one_held);
      }
      if (is_own || (is_free && found.cell == no_cell)) {
        found.cell = cell;
        found.word = seen;
      }
    }
    return found;
  }

  /// Counts a task, unless the cell has changed since `find`. `held` is 0 if the task waits.
  bool try_add(Lookup found, std::uint64_t hash, int held) noexcept {
    if (found.cell == no_cell) {
      return true;
    }
    const bool was_free = found.word % one_tag == 0;
    const std::uint64_t tagged = was_free ? hash - hash % one_tag : found.word;
    if (!word(found.cell).compare_exchange(found.word, tagged + amount(held), relaxed)) {
      return false;
    }
    if (was_free && extras_[found.cell].refused.load(relaxed) != 0) {
      extras_[found.cell].refused.store(0, relaxed);
    }
    return true;
  }

  /// Counts a waiting task whatever the counts are, and gives its cell.
  Cell add_waiting(std::uint64_t hash) noexcept {
    Lookup found = find(hash);
    while (!try_add(found, hash, 0)) {
      found = find(hash);
    }
    return found.cell;
  }

  /// A task that was counted with `held_before` now has `held`.
  void change(Cell cell, int held_before, int held) noexcept {
    add(cell, amount(held) - amount(held_before));
  }
  void remove(Cell cell, int held) noexcept { add(cell, -amount(held)); }

  void prefetch_key(std::uint64_t hash) const noexcept {
    __builtin_prefetch(&word(first_cell(hash)), 1);
  }

  // For a key that has tasks.

  void count_refusal(const Lookup& found) noexcept {
    if (has_tasks(found)) {
      extras_[found.cell].refused.fetch_add(1, relaxed);
    }
  }
  [[nodiscard]] std::uint64_t refusals(const Lookup& found) const noexcept {
    return has_tasks(found) ? extras_[found.cell].refused.load(relaxed) : 0;
  }
  /// Counts the waiting tasks that are delayed or behind their strand's head. A task takes itself
  /// off before it leaves the cell.
  void add_ineligible(Cell cell, int tasks) noexcept {
    if (cell != no_cell) {
      extras_[cell].ineligible.fetch_add(tasks, relaxed);
    }
  }
  /// Whether a new task of the key would have to let an earlier one go first.
  [[nodiscard]] bool has_eligible_waiter(const Lookup& found) const noexcept {
    return found.load.waiting > 0 &&
           found.load.waiting > extras_[found.cell].ineligible.load(relaxed);
  }
  /// The sum of `TaskOptions::bytes`. A task takes its own off before it leaves the cell.
  Atomic<std::uint64_t>* bytes(Cell cell) noexcept {
    return cell != no_cell ? &extras_[cell].bytes : nullptr;
  }

 private:
  // A cell is | tag: 17 bits | held: 22 bits | waiting: 25 bits |. The counts order nothing, so
  // every access is relaxed.
  static constexpr std::uint64_t one_held = std::uint64_t{1} << 25;
  static constexpr std::uint64_t one_tag = std::uint64_t{1} << 47;
  static constexpr Cell ways = 8;

  struct alignas(cache_line) Set {
    std::array<Atomic<std::uint64_t>, ways> words;
  };
  struct Extras {
    Atomic<std::uint64_t> refused;
    Atomic<std::uint64_t> bytes;
    Atomic<std::int32_t> ineligible;
  };

  static bool has_tasks(const Lookup& found) noexcept { return found.word % one_tag != 0; }
  static std::uint64_t amount(int held) noexcept { return held > 0 ? held * one_held : 1; }

  [[nodiscard]] Cell first_cell(std::uint64_t hash) const noexcept {
    return static_cast<Cell>(hash & (sets_.size() - 1)) * ways;
  }
  [[nodiscard]] Atomic<std::uint64_t>& word(Cell cell) const noexcept {
    return sets_[cell / ways].words[cell % ways];
  }

  void add(Cell cell, std::uint64_t difference) noexcept {
    if (cell != no_cell) {
      [[maybe_unused]] const std::uint64_t before = word(cell).fetch_add(difference, relaxed);
      assert((before + difference) / one_tag == before / one_tag);
    }
  }

  mutable std::vector<Set> sets_;
  std::vector<Extras> extras_;
  std::array<std::uint32_t, 48> secret_{};
};

}  // namespace bulkhead::detail
