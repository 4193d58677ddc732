#pragma once

#include <bulkhead/bulkhead.hpp>

#include <accounts.pb.h>
#include <grpcpp/support/status.h>

#include <chrono>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "store.hpp"

// What the service does, apart from its transport, so that a test can run it on a ManualExecutor.
namespace ledger {

inline constexpr int max_accounts_per_call = 16;
inline constexpr int max_attempts = 4;
inline constexpr std::chrono::milliseconds first_back_off{50};  ///< It doubles with each retry.
inline constexpr std::chrono::seconds compaction_period{10};

/// A fair lane for each plan, and one for the periodic job.
bulkhead::Options executor_options();

struct Reply {
  grpc::Status status{};
  std::int64_t balance = 0;
  std::optional<std::chrono::milliseconds> retry_after{};
};

struct Call {
  std::string plan{};
  std::string tenant{};
  std::optional<bulkhead::Deadline> deadline{};
  std::stop_token stop{};
  /// Called once, on any thread. The request must live until then, and no task reads it afterwards.
  std::function<void(const Reply&)> finish{};
};

/// No call blocks. The store must outlive the executor's tasks.
class Handlers {
 public:
  /// `executor` has the lanes of `executor_options`.
  Handlers(const bulkhead::Executor& executor, Store& store) : executor_(executor), store_(store) {}

  void record(Call call, const Event& event) const;
  void total(Call call, const AccountList& list) const;

  /// Compacts the store once a period, until the executor shuts down.
  void start_compacting() const;

 private:
  /// Finishes the call and gives nothing if it has no tenant or no known plan.
  [[nodiscard]] std::optional<bulkhead::Lane> lane_or_reject(const Call& call) const;

  const bulkhead::Executor& executor_;
  Store& store_;
};

}  // namespace ledger
