#include "database.hpp"

#include <libpq-fe.h>
#include <poll.h>

#include <array>
#include <memory>
#include <utility>

namespace job_server {
namespace {

template <class T>
using PqOwner = std::unique_ptr<T, void (*)(T*)>;

/// libpq ends its messages with a newline.
std::string without_newline(const std::string& message) {
  return message.substr(0, message.find_last_not_of('\n') + 1);
}

[[noreturn]] void throw_last_error(const PGconn* connection) {
  throw DatabaseError(without_newline(PQerrorMessage(connection)));
}

PGconn* this_threads_connection(const std::string& address) {
  thread_local PqOwner<PGconn> connection(nullptr, PQfinish);
  // An idle connection has input only if the database has closed it, or sent a notice.
  for (pollfd idle{PQsocket(connection.get()), POLLIN, 0};
       PQstatus(connection.get()) == CONNECTION_OK && poll(&idle, 1, 0) > 0;) {
    PQconsumeInput(connection.get());
  }
  if (PQstatus(connection.get()) != CONNECTION_OK) {
    // The address comes last, so that it can override the timeout.
    const std::array<const char*, 3> names{"connect_timeout", "dbname", nullptr};
    const std::array<const char*, 3> values{"5", address.c_str(), nullptr};
    connection.reset(PQconnectdbParams(names.data(), values.data(), /*expand_dbname=*/1));
  }
  if (PQstatus(connection.get()) != CONNECTION_OK) {
    throw_last_error(connection.get());
  }
  return connection.get();
}

/// `PQcancel` blocks, so the worker calls it. A `std::stop_callback` would call it on the thread
/// that asks for the stop, which is the I/O thread when a client hangs up.
void wait_or_cancel(PGconn* connection, const std::stop_token& stop) {
  constexpr int stop_check_ms = 20;
  while (PQconsumeInput(connection) == 1 && PQisBusy(connection) == 1) {
    if (stop.stop_requested()) {
      const PqOwner<PGcancel> cancel(PQgetCancel(connection), PQfreeCancel);
      std::array<char, 256> error{};  // If the request fails, the query runs to its end.
      PQcancel(cancel.get(), error.data(), error.size());
      return;
    }
    pollfd socket{PQsocket(connection), POLLIN, 0};
    poll(&socket, 1, stop_check_ms);
  }
}

/// Reads every result, which leaves the connection ready for another query.
PqOwner<PGresult> last_result(PGconn* connection) {
  PqOwner<PGresult> last(nullptr, PQclear);
  while (PGresult* next = PQgetResult(connection)) {
    last.reset(next);
  }
  return last;
}

}  // namespace

Database::Database(std::string address) : address_(std::move(address)) {
  char* error = nullptr;
  const PqOwner<PQconninfoOption> parsed(PQconninfoParse(address_.c_str(), &error), PQconninfoFree);
  const PqOwner<void> error_owner(error, PQfreemem);
  if (!parsed) {
    throw std::invalid_argument("--database: " +
                                without_newline(error != nullptr ? error : "out of memory"));
  }
}

std::string Database::count_visit(const std::string& tenant, const std::stop_token& stop) const {
  PGconn* connection = this_threads_connection(address_);
  const char* parameter = tenant.c_str();
  if (PQsendQueryParams(connection, "SELECT count_visit($1)", 1, nullptr, &parameter, nullptr,
                        nullptr, 0) == 0) {
    throw_last_error(connection);
  }
  wait_or_cancel(connection, stop);
  const PqOwner<PGresult> result = last_result(connection);
  if (PQresultStatus(result.get()) != PGRES_TUPLES_OK) {
    throw_last_error(connection);
  }
  if (PQntuples(result.get()) != 1) {
    throw DatabaseError("count_visit did not give one row");
  }
  return PQgetvalue(result.get(), 0, 0);
}

}  // namespace job_server
