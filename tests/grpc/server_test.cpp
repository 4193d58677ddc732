#include <accounts.grpc.pb.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <deque>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "memory_store.hpp"
#include "server.hpp"
#include "support/waiting.hpp"

// The whole service, through a real channel on loopback.
namespace ledger {
namespace {

using namespace std::chrono_literals;
using bulkhead::test::eventually;
using grpc::StatusCode;

/// While `hold` is set, `add` blocks until it is stopped.
struct HoldingStore : MemoryStore {
  HoldingStore() : MemoryStore(0ms) {}

  std::int64_t add(const std::string& tenant, std::uint64_t account, std::int32_t amount,
                   const std::stop_token& stop) override {
    ++started;
    while (hold && !stop.stop_requested()) {
      std::this_thread::sleep_for(1ms);
    }
    stopped += static_cast<int>(stop.stop_requested());
    return MemoryStore::add(tenant, account, amount, stop);
  }

  std::atomic<bool> hold = false;
  std::atomic<int> started = 0;
  std::atomic<int> stopped = 0;
};

struct ClientCall {
  explicit ClientCall(const std::string& tenant) {
    context.AddMetadata("x-plan", "free");
    context.AddMetadata("x-tenant", tenant);
  }

  [[nodiscard]] StatusCode code() const { return status.get().error_code(); }

  grpc::ClientContext context;
  Event event;
  Balance balance;
  std::promise<grpc::Status> done;
  std::shared_future<grpc::Status> status = done.get_future().share();
};

class GrpcServer : public testing::Test {
 protected:
  void TearDown() override {
    server.shutdown(0ms);
    for (const auto& call : calls) {
      call->status.wait();
    }
  }

  ClientCall& record(const std::string& tenant, std::uint64_t account, int amount,
                     std::chrono::seconds timeout = 100s) {
    const auto call = calls.emplace_back(std::make_shared<ClientCall>(tenant));
    call->context.set_deadline(std::chrono::system_clock::now() + timeout);
    call->event.set_account(account);
    call->event.set_amount(amount);
    stub->async()->Record(&call->context, &call->event, &call->balance,
                          [call](const grpc::Status& status) { call->done.set_value(status); });
    return *call;
  }

  /// A call whose task is blocked in the store.
  ClientCall& held_call() {
    store.hold = true;
    ClientCall& call = record("acme", 1, 5);
    EXPECT_TRUE(eventually([&] { return store.started == 1; }));
    return call;
  }

  static std::unique_ptr<Accounts::Stub> stub_for(const std::string& address) {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    return Accounts::NewStub(grpc::CreateCustomChannel(
        "ipv4:" + address, grpc::InsecureChannelCredentials(), arguments));
  }

  HoldingStore store;
  Server server{"127.0.0.1:0", store};
  std::string address = "127.0.0.1:" + std::to_string(server.port());
  std::unique_ptr<Accounts::Stub> stub = stub_for(address);
  std::deque<std::shared_ptr<ClientCall>> calls;
};

TEST_F(GrpcServer, RecordsAndTotalsEachTenantsAccounts) {
  EXPECT_EQ(record("acme", 1, 5).code(), StatusCode::OK);
  EXPECT_EQ(record("acme", 2, 30).code(), StatusCode::OK);
  EXPECT_EQ(record("globex", 1, 700).code(), StatusCode::OK);
  ClientCall total("acme");  // With no deadline.
  AccountList list;
  list.add_accounts(1);
  list.add_accounts(2);
  ASSERT_TRUE(stub->Total(&total.context, list, &total.balance).ok());
  EXPECT_EQ(total.balance.amount(), 35);
  EXPECT_EQ(record("", 1, 5).code(), StatusCode::INVALID_ARGUMENT);
}

TEST_F(GrpcServer, ACancellationReachesTheTask) {
  held_call().context.TryCancel();
  EXPECT_TRUE(eventually([&] { return store.stopped == 1; }));
}

TEST_F(GrpcServer, ADeadlineReachesTheTask) {
  ASSERT_EQ(record("acme", 1, 5).code(), StatusCode::OK);  // Connects the channel.
  store.hold = true;
  EXPECT_NE(record("acme", 1, 5, 1s).code(), StatusCode::OK);
  EXPECT_TRUE(eventually([&] { return store.stopped == 1; }));
}

TEST_F(GrpcServer, ARefusalIsResourceExhaustedWithAHint) {
  held_call();
  for (int sent = 0; sent < 200; ++sent) {
    record("acme", 1, 1);
  }
  const ClientCall* refused = nullptr;
  ASSERT_TRUE(eventually([&] {
    for (const auto& call : calls) {
      refused = call->status.wait_for(0s) == std::future_status::ready ? call.get() : refused;
    }
    return refused != nullptr;
  }));
  EXPECT_EQ(refused->code(), StatusCode::RESOURCE_EXHAUSTED);
  EXPECT_EQ(refused->context.GetServerTrailingMetadata().count("grpc-retry-pushback-ms"), 1U);
}

TEST_F(GrpcServer, ShutdownFinishesCallsInProgressAndTakesNoMore) {
  const ClientCall& call = held_call();
  const std::jthread ending([&] { server.shutdown(100s); });
  // A call with no tenant is rejected at once while the server is open, and needs no task.
  EXPECT_TRUE(eventually([&] { return record("", 1, 1).code() != StatusCode::INVALID_ARGUMENT; }));
  store.hold = false;
  EXPECT_EQ(call.code(), StatusCode::OK);
  EXPECT_EQ(call.balance.amount(), 5);
}

TEST_F(GrpcServer, ShutdownStopsTasksWhenTheGraceRunsOut) {
  const ClientCall& call = held_call();
  server.shutdown(1ms);
  EXPECT_EQ(store.stopped, 1);
  EXPECT_NE(call.code(), StatusCode::OK);
}

TEST_F(GrpcServer, ATakenPortIsAnError) {
  EXPECT_THROW(Server(address, store), std::runtime_error);
}

}  // namespace
}  // namespace ledger
