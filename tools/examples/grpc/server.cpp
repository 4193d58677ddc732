#include "server.hpp"

#include <accounts.grpc.pb.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <stdexcept>
#include <stop_token>

#include "handlers.hpp"

namespace ledger {

/// Joins one gRPC call to a `Call`. gRPC owns it until `OnDone`.
class UnaryReactor : public grpc::ServerUnaryReactor {
 public:
  UnaryReactor(grpc::CallbackServerContext& context, Balance& response)
      : context_(context), response_(response) {}

  Call call() {
    return {.plan = metadata("x-plan"),
            .tenant = metadata("x-tenant"),
            .deadline = context_.deadline(),
            .stop = stop_.get_token(),
            .finish = [this](const Reply& reply) { finish(reply); }};
  }

 private:
  void OnCancel() override { stop_.request_stop(); }
  void OnDone() override { delete this; }

  /// Empty unless the call has the key exactly once.
  [[nodiscard]] std::string metadata(const char* key) const {
    if (context_.client_metadata().count(key) != 1) {
      return {};
    }
    const grpc::string_ref value = context_.client_metadata().find(key)->second;
    return {value.begin(), value.end()};
  }

  void finish(const Reply& reply) {
    if (reply.retry_after) {  // gRPC's own retry policy obeys this key.
      context_.AddTrailingMetadata("grpc-retry-pushback-ms",
                                   std::to_string(reply.retry_after->count()));
    }
    response_.set_amount(reply.balance);
    Finish(reply.status);
  }

  grpc::CallbackServerContext& context_;
  Balance& response_;
  std::stop_source stop_;
};

class AccountsService : public Accounts::CallbackService {
 public:
  explicit AccountsService(const Handlers& handlers) : handlers_(handlers) {}

  grpc::ServerUnaryReactor* Record(grpc::CallbackServerContext* context, const Event* event,
                                   Balance* response) override {
    auto* reactor = new UnaryReactor(*context, *response);
    handlers_.record(reactor->call(), *event);
    return reactor;
  }

  grpc::ServerUnaryReactor* Total(grpc::CallbackServerContext* context, const AccountList* list,
                                  Balance* response) override {
    auto* reactor = new UnaryReactor(*context, *response);
    handlers_.total(reactor->call(), *list);
    return reactor;
  }

 private:
  const Handlers& handlers_;
};

struct Server::Parts {
  explicit Parts(Store& store) : handlers(executor, store) {}

  bulkhead::Executor executor{executor_options()};
  Handlers handlers;
  AccountsService service{handlers};
  int port = 0;
  std::unique_ptr<grpc::Server> server;
};

Server::Server(const std::string& address, Store& store) : parts_(std::make_unique<Parts>(store)) {
  parts_->server =
      grpc::ServerBuilder()
          .AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0)  // A taken port is an error.
          .AddListeningPort(address, grpc::InsecureServerCredentials(), &parts_->port)
          .RegisterService(&parts_->service)
          .BuildAndStart();
  if (!parts_->server) {
    throw std::runtime_error("cannot listen on " + address);
  }
  parts_->handlers.start_compacting();
}

Server::~Server() { shutdown({}); }

int Server::port() const { return parts_->port; }

// gRPC ends first, because its calls need the executor to finish. The cancellation at the end of
// the grace reaches their tasks through `OnCancel`.
void Server::shutdown(std::chrono::milliseconds grace) {
  parts_->server->Shutdown(std::chrono::system_clock::now() + grace);
  parts_->executor.shutdown();
}

}  // namespace ledger
