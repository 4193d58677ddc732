#pragma once

#include <stdexcept>
#include <stop_token>
#include <string>

namespace job_server {

/// The database cannot be reached, or it failed the query.
class DatabaseError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// PostgreSQL, with one connection for each thread that queries it. A thread connects on its first
/// query, and again after it loses the connection, so the server starts while the database is down.
class Database {
 public:
  /// Throws `std::invalid_argument` if libpq cannot parse the connection string or URI.
  explicit Database(std::string address);

  /// Calls the function of that name in database/schema.sql, and gives the tenant's new count. It
  /// blocks, so call it from a task. A stop request cancels the query. Throws `DatabaseError`.
  [[nodiscard]] std::string count_visit(const std::string& tenant,
                                        const std::stop_token& stop) const;

 private:
  std::string address_;
};

}  // namespace job_server
