#pragma once

#include "metrics/scrape.hpp"

#include <chrono>
#include <functional>
#include <optional>
#include <string>

namespace bulkhead::cli {

/// A running server, read through its metrics and its status page.
class Server {
 public:
  /// With an empty `status_address`, the status page is the one beside the metrics, and the server
  /// need not have it. Throws `std::invalid_argument` for a bad address.
  Server(const std::string& address, const std::string& status_address,
         std::chrono::nanoseconds timeout);

  /// Empty if `cancelled` ended a request.
  std::optional<Scrape> read(const std::function<bool()>& cancelled = {});

  /// Its metrics' URL, `printable` and without the password.
  [[nodiscard]] std::string name() const;
  /// A sentence on why the last reading had no status page, or empty if it had one.
  [[nodiscard]] const std::string& status_note() const { return status_note_; }

 private:
  std::string metrics_url_;
  std::string status_url_;
  bool needs_status_;
  std::chrono::nanoseconds timeout_;
  std::string status_note_;
};

}  // namespace bulkhead::cli
