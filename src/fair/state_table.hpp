#pragma once

#include <bulkhead/detail/task.hpp>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <new>
#include <vector>

namespace bulkhead::detail {

/// A hash table of pooled records whose insertions cannot fail. `State` has `hash`,
/// `next_in_bucket` and `tasks`, and is in the table only while it has tasks.
///
/// If memory runs out, every new name shares one spare state until that has no tasks left. So the
/// tasks of one name still have one state, and keep their order.
template <class State>
class StateTable {
 public:
  explicit StateTable(std::size_t most_states) : buckets_(std::bit_ceil(most_states)) {}

  void prefetch(std::uint64_t hash) const noexcept {
    __builtin_prefetch(&buckets_[hash & (buckets_.size() - 1)], 1);
  }

  /// Null if no state `matches`.
  template <class Matches>
  [[nodiscard]] State* find(std::uint64_t hash, Matches matches) const noexcept {
    State* state = buckets_[hash & (buckets_.size() - 1)];
    while (state != nullptr && !(state->hash == hash && matches(*state))) {
      state = state->next_in_bucket;
    }
    return state;
  }

  /// A new state has no tasks, and the caller gives it one.
  template <class Matches>
  State& find_or_add(std::uint64_t hash, Matches matches) noexcept {
    if (State* found = find(hash, matches)) {
      return *found;
    }
    try {
      if (spare_.tasks == 0) {
        auto* state = new (allocate_record(lines_of<State>)) State;
        state->hash = hash;
        state->next_in_bucket = bucket_of(hash);
        return *(bucket_of(hash) = state);
      }
    } catch (const std::bad_alloc&) {  // The spare takes its place.
    }
    return spare_;
  }

  void remove(State& state) noexcept {
    if (&state != &spare_) {
      State** link = &bucket_of(state.hash);
      while (*link != &state) {
        link = &(*link)->next_in_bucket;
      }
      *link = state.next_in_bucket;
      free_record(&state, lines_of<State>);
    }
  }

  template <class Visitor>
  void for_each(Visitor visit) const {
    for (const State* state : buckets_) {
      for (; state != nullptr; state = state->next_in_bucket) {
        visit(*state);
      }
    }
  }

 private:
  State*& bucket_of(std::uint64_t hash) noexcept { return buckets_[hash & (buckets_.size() - 1)]; }

  std::vector<State*> buckets_;
  State spare_;
};

}  // namespace bulkhead::detail
