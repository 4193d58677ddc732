#pragma once

#include "checker/checker.hpp"
#include "platform/clock.hpp"
#include "platform/tsan.hpp"

#include <bulkhead/detail/cache_line.hpp>

#include <atomic>
#include <cstdint>
#include <mutex>

// Takes the place of the library's header of this name, and hands every operation to the checker.
namespace bulkhead::detail {

inline constexpr auto relaxed = std::memory_order_relaxed;
inline constexpr auto acquiring = std::memory_order_acquire;
inline constexpr auto releasing = std::memory_order_release;
inline constexpr auto sequential = std::memory_order_seq_cst;

template <class T>
model::Word to_word(const T& value) noexcept {
  model::Word word = 0;
  __builtin_memcpy(&word, &value, sizeof(T));  // NOLINT(bugprone-sizeof-expression)
  return word;
}

template <class T>
T from_word(model::Word word) noexcept {
  T value;
  __builtin_memcpy(&value, &word, sizeof(T));  // NOLINT(bugprone-sizeof-expression)
  return value;
}

/// Keeps only the first value. The checker has the rest.
template <class T>
struct Owned {
  [[gnu::always_inline]] constexpr Owned(T value = {}) noexcept : initial(value) {}
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  [[gnu::always_inline]] ~Owned() {
    *static_cast<volatile model::Handle*>(&handle) = model::destroyed;
  }

  model::Cell& cell(const model::Site& site) const {
    return model::cell_of(handle, to_word(initial), site);
  }
  const void* address() const noexcept { return &handle; }

  T initial;
  mutable model::Handle handle = 0;
};

template <class T>
struct Viewed {
  model::Cell& cell(const model::Site& /*site*/) const { return model::cell_at(target, sizeof(T)); }
  const void* address() const noexcept { return target; }

  T* target;
};

template <class T, class Storage = Owned<T>>
class Atomic {
  using Order = std::memory_order;
  using Site = model::Site;

 public:
  [[gnu::always_inline]] constexpr Atomic() noexcept = default;
  [[gnu::always_inline]] ~Atomic() = default;
  constexpr Atomic(T initial) noexcept : storage_(initial) {}
  explicit Atomic(T* target) noexcept : storage_{target} {}

  T load(Order order = sequential, const Site& site = Site()) const noexcept {
    return from_word<T>(model::load(storage_.cell(site), order, site));
  }
  void store(T value, Order order = sequential, const Site& site = Site()) noexcept {
    model::store(storage_.cell(site), to_word(value), order, site);
  }
  bool compare_exchange(T& expected, T desired, Order order = sequential,
                        const Site& site = Site()) noexcept {
    model::Cell& cell = storage_.cell(site);
    const model::Word found = model::begin_update(cell, site);
    if (found != to_word(expected)) {
      model::give_up_update(cell, order, site);
      expected = from_word<T>(found);
      return false;
    }
    model::finish_update(cell, to_word(desired), order, site);
    return true;
  }
  T exchange(T value, Order order = sequential, const Site& site = Site()) noexcept {
    return update([&](T) { return value; }, order, site);
  }
  T fetch_add(T amount, Order order = sequential, const Site& site = Site()) noexcept {
    return update([&](T old) { return old + amount; }, order, site);
  }
  T fetch_sub(T amount, Order order = sequential, const Site& site = Site()) noexcept {
    return update([&](T old) { return old - amount; }, order, site);
  }
  T fetch_or(T bits, Order order = sequential, const Site& site = Site()) noexcept {
    return update([&](T old) { return old | bits; }, order, site);
  }
  T fetch_and(T bits, Order order = sequential, const Site& site = Site()) noexcept {
    return update([&](T old) { return old & bits; }, order, site);
  }

  [[nodiscard]] const void* address() const noexcept { return storage_.address(); }

 protected:
  Storage storage_;

 private:
  template <class Change>
  T update(Change change, Order order, const Site& site) noexcept {
    model::Cell& cell = storage_.cell(site);
    const T old = from_word<T>(model::begin_update(cell, site));
    model::finish_update(cell, to_word<T>(change(old)), order, site);
    return old;
  }
};

template <class T>
using AtomicView = Atomic<T, Viewed<T>>;

struct Pair {
  std::uint64_t first;
  std::uint64_t second;
};

/// C++ has no mixed-size atomics. Reading a half is a load of the whole that discards the other.
class AtomicPair : Atomic<Pair> {
  using Site = model::Site;

 public:
  void initialize(Pair value) noexcept { storage_.initial = value; }

  std::uint64_t first(std::memory_order order = sequential,
                      const Site& site = Site()) const noexcept {
    return load(order, site).first;
  }
  std::uint64_t second(std::memory_order order = sequential,
                       const Site& site = Site()) const noexcept {
    return load(order, site).second;
  }
  bool compare_exchange(Pair expected, Pair desired, const Site& site = Site()) noexcept {
    return Atomic::compare_exchange(expected, desired, sequential, site);
  }
};

inline void futex_wait(const void* address, std::uint32_t expected, Nanos until) noexcept {
  model::sleep(address, expected, until);
}
inline void futex_wake(const void* address, int threads) noexcept { model::wake(address, threads); }

inline void yield_cpu() noexcept { model::yield(); }
inline int current_cpu() noexcept { return model::this_thread(); }
inline void cpu_relax() noexcept { model::yield(); }

class Mutex {
 public:
  bool try_lock() noexcept {
    std::uint32_t open = 0;
    return locked_.compare_exchange(open, 1, acquiring);
  }
  void lock() noexcept {
    while (!try_lock()) {
      futex_wait(locked_.address(), 1, never);
    }
  }
  void unlock() noexcept {
    locked_.store(0, releasing);
    futex_wake(locked_.address(), 1);
  }

 private:
  Atomic<std::uint32_t> locked_;
};

}  // namespace bulkhead::detail
