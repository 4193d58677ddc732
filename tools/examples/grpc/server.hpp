#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "store.hpp"

namespace ledger {

/// The Accounts service on gRPC's callback API, with its executor. It has no TLS.
class Server {
 public:
  /// `address` is "host:port", and port 0 takes a free one. Throws if it cannot listen.
  Server(const std::string& address, Store& store);
  /// As `shutdown` with no grace.
  ~Server();

  [[nodiscard]] int port() const;

  /// Takes no more calls, lets those in progress finish within `grace`, and cancels the rest.
  void shutdown(std::chrono::milliseconds grace);

 private:
  struct Parts;  // Keeps gRPC's headers, which are slow to compile, out of this one.
  std::unique_ptr<Parts> parts_;
};

}  // namespace ledger
