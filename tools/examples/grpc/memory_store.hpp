#pragma once

#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <utility>

#include "store.hpp"

namespace ledger {

/// Keeps balances in memory, and blocks each call for `latency` as a database would.
class MemoryStore : public Store {
 public:
  explicit MemoryStore(std::chrono::milliseconds latency) : latency_(latency) {}

  std::int64_t add(const std::string& tenant, std::uint64_t account, std::int32_t amount,
                   const std::stop_token& stop) override {
    const std::unique_lock lock = lock_after_latency(stop);
    return balances_[{tenant, account}] += amount;
  }

  std::int64_t read(const std::string& tenant, std::uint64_t account,
                    const std::stop_token& stop) override {
    const std::unique_lock lock = lock_after_latency(stop);
    const auto found = balances_.find({tenant, account});
    return found == balances_.end() ? 0 : found->second;
  }

  void compact() override {
    const std::lock_guard lock(mutex_);
    std::erase_if(balances_, [](const auto& entry) { return entry.second == 0; });
  }

 private:
  std::unique_lock<std::mutex> lock_after_latency(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    std::condition_variable_any().wait_for(lock, stop, latency_, [] { return false; });
    if (stop.stop_requested()) {
      throw Stopped();
    }
    return lock;
  }

  std::chrono::milliseconds latency_;
  std::mutex mutex_;
  std::map<std::pair<std::string, std::uint64_t>, std::int64_t> balances_;
};

}  // namespace ledger
