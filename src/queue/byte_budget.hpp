#pragma once

#include "platform/sync.hpp"

#include <cassert>
#include <cstdint>
#include <limits>

namespace bulkhead::detail {

/// The sum of `TaskOptions::bytes` over a lane's tasks and permits, and its bound. It takes no
/// lock.
class ByteBudget {
 public:
  static constexpr std::uint64_t unlimited = std::numeric_limits<std::uint64_t>::max();

  [[nodiscard]] std::uint64_t limit() const noexcept { return limit_.load(relaxed); }
  void set_limit(std::uint64_t limit) noexcept { limit_.store(limit); }
  [[nodiscard]] std::uint64_t used() const noexcept { return used_.load(); }

  /// `of_key` is what the task's key has in a fair lane, and otherwise null. A key may add to that
  /// only while it has less than is still free.
  [[nodiscard]] bool fits(std::uint64_t bytes, const Atomic<std::uint64_t>* of_key) const noexcept {
    return fits_beside(used(), bytes, of_key);
  }

  bool try_take(std::uint64_t bytes, Atomic<std::uint64_t>* of_key) noexcept {
    std::uint64_t before = used();
    do {
      if (!fits_beside(before, bytes, of_key)) {
        return false;
      }
    } while (!used_.compare_exchange(before, before + bytes));
    // Another task of the key may have been taken since its total was read.
    if (of_key != nullptr && of_key->fetch_add(bytes) >= limit() - before) {
      give_back(bytes, of_key);
      return false;
    }
    return true;
  }

  void give_back(std::uint64_t bytes, Atomic<std::uint64_t>* of_key) noexcept {
    if (of_key != nullptr) {
      of_key->fetch_sub(bytes);
    }
    [[maybe_unused]] const std::uint64_t before = used_.fetch_sub(bytes);
    assert(before >= bytes);
  }

 private:
  [[nodiscard]] bool fits_beside(std::uint64_t used, std::uint64_t bytes,
                                 const Atomic<std::uint64_t>* of_key) const noexcept {
    const std::uint64_t most = limit_.load();
    const std::uint64_t free = used < most ? most - used : 0;
    return bytes <= free && (of_key == nullptr || of_key->load() < free);
  }

  Atomic<std::uint64_t> limit_{unlimited};
  Atomic<std::uint64_t> used_;
};

}  // namespace bulkhead::detail
