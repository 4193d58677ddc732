#pragma once

#include <cstdint>
#include <stdexcept>
#include <stop_token>
#include <string>

namespace ledger {

/// The store did nothing, and a later try may work.
class Unavailable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The store did nothing, because the call's stop token was stopped.
class Stopped : public std::runtime_error {
 public:
  Stopped() : std::runtime_error("the call was stopped") {}
};

/// The blocking dependency behind the service, such as a database. Many threads call it.
class Store {
 public:
  virtual ~Store() = default;

  /// Gives the new balance.
  virtual std::int64_t add(const std::string& tenant, std::uint64_t account, std::int32_t amount,
                           const std::stop_token& stop) = 0;
  virtual std::int64_t read(const std::string& tenant, std::uint64_t account,
                            const std::stop_token& stop) = 0;
  /// Frees what the store no longer needs.
  virtual void compact() = 0;
};

}  // namespace ledger
