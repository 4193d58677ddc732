#include <bulkhead/testing.hpp>

#include <gtest/gtest.h>

#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <utility>
#include <vector>

#include "handlers.hpp"

// The handlers on a ManualExecutor: no thread, no socket and no sleep.
namespace ledger {
namespace {

using namespace std::chrono_literals;
using grpc::StatusCode;

/// An account's balance starts as its number.
struct ScriptedStore : Store {
  std::int64_t add(const std::string& /*tenant*/, std::uint64_t account, std::int32_t amount,
                   const std::stop_token& stop) override {
    during_call(stop);
    return static_cast<std::int64_t>(account) + (added[account] += amount);
  }

  std::int64_t read(const std::string& /*tenant*/, std::uint64_t account,
                    const std::stop_token& stop) override {
    ++reads;
    during_call(stop);
    if (failures_left[account]-- > 0) {
      throw Unavailable("the replica is down");
    }
    return static_cast<std::int64_t>(account);
  }

  void compact() override { ++compactions; }

  std::function<void(const std::stop_token&)> during_call = [](const std::stop_token& /*stop*/) {};
  std::map<std::uint64_t, std::int64_t> added;
  std::map<std::uint64_t, int> failures_left;
  int reads = 0;
  int compactions = 0;
};

class GrpcHandlers : public testing::Test {
 protected:
  using Answer = std::optional<Reply>;

  const Answer& record(Call call, std::uint64_t account, int amount) {
    Event& event = events.emplace_back();
    event.set_account(account);
    event.set_amount(amount);
    handlers.record(with_answer(std::move(call)), event);
    return answers.back();
  }

  const Answer& total(Call call, const std::vector<std::uint64_t>& accounts) {
    AccountList& list = lists.emplace_back();
    list.mutable_accounts()->Add(accounts.begin(), accounts.end());
    handlers.total(with_answer(std::move(call)), list);
    return answers.back();
  }

  Call with_answer(Call call) {
    call.finish = [&answer = answers.emplace_back()](const Reply& reply) {
      EXPECT_FALSE(answer) << "the call finished twice";
      answer = reply;
    };
    return call;
  }

  void run_after(bulkhead::Duration length) {
    executor.advance(length);
    executor.run_ready();
  }

  static StatusCode code_of(const Answer& answer) { return answer.value().status.error_code(); }

  Call acme{.plan = "pro", .tenant = "acme"};
  std::stop_source client;
  std::deque<Event> events;
  std::deque<AccountList> lists;
  std::deque<Answer> answers;
  ScriptedStore store;
  bulkhead::ManualExecutor executor{executor_options()};
  Handlers handlers{executor, store};
};

TEST_F(GrpcHandlers, AnAccountsEventsApplyOneAtATimeInOrder) {
  for (const int amount : {1, 10, 100}) {
    record(acme, 0, amount);
  }
  const Answer& other_account = record(acme, 7, 1);
  store.during_call = [&, is_first = true](const std::stop_token& /*stop*/) mutable {
    if (std::exchange(is_first,
                      false)) {  // While the first event runs, only the other account can.
      EXPECT_EQ(executor.run_ready(), 1U);
      EXPECT_TRUE(other_account);
    }
  };
  executor.run_ready();
  EXPECT_EQ(answers[0].value().balance, 1);
  EXPECT_EQ(answers[1].value().balance, 11);
  EXPECT_EQ(answers[2].value().balance, 111);
  EXPECT_EQ(other_account.value().balance, 8);
}

TEST_F(GrpcHandlers, AFloodIsRefusedWithAHintAndOtherTenantsAreServed) {
  for (int sent = 0; sent < 200; ++sent) {
    record(acme, 0, 1);
    total(acme, {1});  // One account's events hold only one slot.
  }
  for (const Answer* refused : {&record(acme, 0, 1), &total(acme, {1, 2})}) {
    EXPECT_EQ(code_of(*refused), StatusCode::RESOURCE_EXHAUSTED);
    EXPECT_GT(refused->value().retry_after.value(), 0ms);
  }
  const Answer& neighbour = record({.plan = "pro", .tenant = "globex"}, 5, 1);
  executor.run_ready();
  EXPECT_EQ(neighbour.value().balance, 6);
}

TEST_F(GrpcHandlers, TotalJoinsItsReads) {
  const Answer& answer = total(acme, {1, 20, 300});
  EXPECT_FALSE(answer);
  executor.run_ready();
  EXPECT_EQ(answer.value().balance, 321);
  EXPECT_EQ(code_of(total(acme, {})), StatusCode::OK);
}

TEST_F(GrpcHandlers, OnlyFailedReadsAreRetriedAndTheBackOffDoubles) {
  store.failures_left[20] = 2;
  const Answer& answer = total(acme, {1, 20, 300});
  executor.run_ready();
  for (const auto back_off : {first_back_off, 2 * first_back_off}) {
    const int reads = store.reads;
    run_after(back_off - 2ms);
    EXPECT_EQ(store.reads, reads);
    run_after(4ms);
    EXPECT_EQ(store.reads, reads + 1);
  }
  EXPECT_EQ(answer.value().balance, 321);
}

TEST_F(GrpcHandlers, RetriesRunOut) {
  store.failures_left[1] = 100;
  const Answer& answer = total(acme, {1});
  executor.drain();
  EXPECT_EQ(code_of(answer), StatusCode::UNAVAILABLE);
  EXPECT_EQ(store.reads, max_attempts);
}

TEST_F(GrpcHandlers, ADeadlineOrACancellationEndsTheBackOff) {
  store.failures_left[1] = 100;
  const Answer& late =
      total({.plan = "free", .tenant = "a", .deadline = executor.now() + 10ms}, {1});
  const Answer& abandoned = total({.plan = "free", .tenant = "b", .stop = client.get_token()}, {1});
  executor.run_ready();
  client.request_stop();
  run_after(20ms);
  EXPECT_EQ(code_of(late), StatusCode::DEADLINE_EXCEEDED);
  EXPECT_EQ(code_of(abandoned), StatusCode::CANCELLED);
  EXPECT_EQ(store.reads, 2);
}

TEST_F(GrpcHandlers, ADeadlineStopsTheTaskButTheCallFinishesAfterIt) {
  acme.deadline = executor.now() + 100ms;
  store.during_call = [&](const std::stop_token& stop) {
    executor.advance(200ms);
    EXPECT_TRUE(stop.stop_requested());
    EXPECT_FALSE(answers[0]) << "gRPC would have freed the request";
  };
  const Answer& answer = record(acme, 0, 1);
  EXPECT_EQ(executor.run_ready(), 1U);
  EXPECT_EQ(code_of(answer), StatusCode::DEADLINE_EXCEEDED);
}

TEST_F(GrpcHandlers, BadCallsAreRejected) {
  for (const Call& call : {Call{.plan = "pro"}, Call{.plan = "gold", .tenant = "acme"},
                           Call{.plan = "maintenance", .tenant = "acme"}}) {
    EXPECT_EQ(code_of(record(call, 0, 1)), StatusCode::INVALID_ARGUMENT);
    EXPECT_EQ(code_of(total(call, {1})), StatusCode::INVALID_ARGUMENT);
  }
  EXPECT_EQ(code_of(total(acme, std::vector<std::uint64_t>(max_accounts_per_call + 1))),
            StatusCode::INVALID_ARGUMENT);
}

TEST_F(GrpcHandlers, CompactionRepeatsUntilShutdown) {
  handlers.start_compacting();
  for (int period = 0; period < 3; ++period) {
    EXPECT_EQ(store.compactions, period);
    run_after(compaction_period + 100ms);
  }
  executor.shutdown();
  EXPECT_EQ(store.compactions, 3);
  EXPECT_EQ(code_of(total(acme, {1})), StatusCode::UNAVAILABLE);
}

}  // namespace
}  // namespace ledger
