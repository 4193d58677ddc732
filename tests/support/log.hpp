#pragma once

#include <cstddef>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

namespace bulkhead::test {

/// A list that any thread may add to.
template <class T>
class Log {
 public:
  void add(T entry) {
    const std::lock_guard lock(mutex_);
    entries_.push_back(std::move(entry));
  }

  /// A plain task that adds `entry`.
  [[nodiscard]] auto task(T entry) {
    return [this, entry] { add(entry); };
  }

  [[nodiscard]] std::vector<T> entries() const {
    const std::lock_guard lock(mutex_);
    return entries_;
  }

  [[nodiscard]] std::set<T> distinct() const {
    const std::lock_guard lock(mutex_);
    return {entries_.begin(), entries_.end()};
  }

  [[nodiscard]] std::size_t size() const {
    const std::lock_guard lock(mutex_);
    return entries_.size();
  }

 private:
  mutable std::mutex mutex_;
  std::vector<T> entries_;
};

}  // namespace bulkhead::test
