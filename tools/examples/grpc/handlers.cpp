#include "handlers.hpp"

#include <algorithm>
#include <array>
#include <exception>
#include <iostream>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

namespace ledger {
namespace {

using bulkhead::Future;
using bulkhead::Lane;
using grpc::StatusCode;

struct Plan {
  std::string_view name;
  int share;
};

constexpr std::array<Plan, 3> plans{{{"free", 1}, {"pro", 4}, {"enterprise", 16}}};
constexpr const char* maintenance_lane = "maintenance";

Reply failure(StatusCode code, const std::string& message) { return {.status{code, message}}; }

Reply reply_to(const bulkhead::Error& error, const Lane& lane) {
  using enum bulkhead::Reason;
  switch (error.reason()) {
    case queue_full:
    case key_full:
    case overloaded:
    case over_budget:
      // A hint of 0 would have clients retry at once.
      return {
          .status{StatusCode::RESOURCE_EXHAUSTED, error.what()},
          .retry_after = std::max(std::chrono::ceil<std::chrono::milliseconds>(lane.retry_after()),
                                  first_back_off)};
    case expired:
    case timed_out:
      return failure(StatusCode::DEADLINE_EXCEEDED, error.what());
    case cancelled:
      return failure(StatusCode::CANCELLED, error.what());
    case closed:
      return failure(StatusCode::UNAVAILABLE, error.what());
    default:
      return failure(StatusCode::INTERNAL, error.what());
  }
}

Reply reply_to(Future<std::int64_t> done, const Lane& lane) try {
  return {.balance = done.get()};
} catch (const bulkhead::Error& error) {
  return reply_to(error, lane);
} catch (const Unavailable& error) {
  return failure(StatusCode::UNAVAILABLE, error.what());
} catch (const Stopped& error) {
  return failure(StatusCode::CANCELLED, error.what());
} catch (const std::exception& error) {
  return failure(StatusCode::INTERNAL, error.what());
}

/// With `join`, a deadline stops the task's token on time, but the call finishes only after the
/// task has ended. So the task may read the request, which gRPC frees when the call finishes.
bulkhead::TaskOptions options_for(const Call& call, const char* label) {
  return {.stop = call.stop, .deadline = call.deadline, .label = label, .join = true};
}

/// One `Total` call. It reads every account in a task of its own, joins them, and repeats that for
/// the accounts that were unavailable. It holds no thread between its tasks.
class Summation : public std::enable_shared_from_this<Summation> {
 public:
  Summation(Call call, const Lane& lane, Store& store, const AccountList& list)
      : call_(std::move(call)),
        lane_(lane),
        store_(store),
        unread_(list.accounts().begin(), list.accounts().end()) {}

  void read_accounts() {
    bulkhead::TaskOptions options = options_for(call_, "read");
    if (attempts_ > 0) {
      options.delay = first_back_off * (1 << (attempts_ - 1));
    }
    ++attempts_;
    std::vector<Future<std::int64_t>> reads;
    for (const std::uint64_t account : unread_) {
      auto read = [this, account](const std::stop_token& stop) {
        return store_.read(call_.tenant, account, stop);
      };
      reads.push_back(lane_.run(call_.tenant, read, options));
      if (!reads.back().admission()) {
        break;  // The call fails with this refusal, so further reads would be wasted.
      }
    }
    bulkhead::when_all(std::move(reads)).on_done([self = shared_from_this()](auto all) {
      self->add_up(all.get());
    });
  }

 private:
  void add_up(std::vector<Future<std::int64_t>> reads) {
    const std::vector<std::uint64_t> accounts = std::exchange(unread_, {});
    std::optional<Reply> failed;
    for (std::size_t index = 0; index < reads.size(); ++index) {
      const bool was_accepted = static_cast<bool>(reads[index].admission());
      Reply reply = reply_to(std::move(reads[index]), lane_);
      if (reply.status.ok()) {
        sum_ += reply.balance;
      } else if (reply.status.error_code() == StatusCode::UNAVAILABLE && was_accepted &&
                 attempts_ < max_attempts) {
        unread_.push_back(accounts[index]);
      } else {
        failed = std::move(reply);
      }
    }
    if (failed || unread_.empty()) {
      call_.finish(failed.value_or(Reply{.balance = sum_}));
    } else {
      read_accounts();
    }
  }

  Call call_;
  Lane lane_;
  Store& store_;
  std::vector<std::uint64_t> unread_;
  std::int64_t sum_ = 0;
  int attempts_ = 0;
};

void compact_later(const Lane& lane, Store& store) {
  lane.run([&store] { store.compact(); }, {.label = "compact", .delay = compaction_period})
      .on_done([lane, &store](Future<void> done) {
        try {
          done.get();
        } catch (const bulkhead::Error&) {
          return;  // The lane has no other task, so only a shutdown refuses or drops this one.
        } catch (const std::exception& error) {
          std::cerr << "compaction failed: " << error.what() << '\n';
        }
        compact_later(lane, store);
      });
}

}  // namespace

bulkhead::Options executor_options() {
  bulkhead::Options options{
      .name = "ledger", .lanes = {{.name = maintenance_lane}}, .shared_workers = 8};
  for (const Plan& plan : plans) {
    options.lanes.push_back({.name = std::string(plan.name),
                             .max_concurrency = 8,
                             .queue_capacity = 128,
                             .workers = 1,
                             .share = plan.share,
                             .fair = true});
  }
  return options;
}

std::optional<Lane> Handlers::lane_or_reject(const Call& call) const {
  if (call.tenant.empty() || std::ranges::count(plans, call.plan, &Plan::name) == 0) {
    call.finish(failure(StatusCode::INVALID_ARGUMENT,
                        "give one x-tenant, and one x-plan of free, pro or enterprise"));
    return std::nullopt;
  }
  return executor_.lane(call.plan);
}

// It is not retried here, because a retry would queue behind the account's later events.
void Handlers::record(Call call, const Event& event) const {
  const std::optional<Lane> lane = lane_or_reject(call);
  if (!lane) {
    return;
  }
  bulkhead::TaskOptions options = options_for(call, "record");
  options.strand = event.account();
  auto add = [&store = store_, &event, tenant = call.tenant](const std::stop_token& stop) {
    return store.add(tenant, event.account(), event.amount(), stop);
  };
  lane->run(call.tenant, std::move(add), options)
      .on_done([lane = *lane, finish = std::move(call.finish)](Future<std::int64_t> done) {
        finish(reply_to(std::move(done), lane));
      });
}

void Handlers::total(Call call, const AccountList& list) const {
  if (list.accounts_size() > max_accounts_per_call) {
    call.finish(failure(StatusCode::INVALID_ARGUMENT,
                        "give at most " + std::to_string(max_accounts_per_call) + " accounts"));
  } else if (const std::optional<Lane> lane = lane_or_reject(call)) {
    std::make_shared<Summation>(std::move(call), *lane, store_, list)->read_accounts();
  }
}

void Handlers::start_compacting() const { compact_later(executor_.lane(maintenance_lane), store_); }

}  // namespace ledger
