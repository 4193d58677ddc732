// Each worker of one lane holds a database connection for as long as it lives.

#include <bulkhead/bulkhead.hpp>

#include <atomic>
#include <iostream>
#include <optional>

namespace {

std::atomic<int> open_connections = 0;

struct Connection {
  Connection() { ++open_connections; }
  Connection(const Connection&) = delete;
  ~Connection() { --open_connections; }

  int count_rows() { return ++rows; }
  int rows = 41;
};

thread_local std::optional<Connection> connection;

void connect(const bulkhead::WorkerInfo& worker) {
  if (worker.lane == "database") {
    connection.emplace();  // If this throws, so does the executor's constructor.
  }
}

void disconnect(const bulkhead::WorkerInfo& /*worker*/) { connection.reset(); }

}  // namespace

int main() {
  bulkhead::Executor executor(
      {.lanes = {{.name = "database", .max_concurrency = 3}, {.name = "mail"}},
       .on_worker_start = connect,
       .on_worker_stop = disconnect});
  std::cout << "connections: " << open_connections << '\n';

  const int rows = executor.lane("database").run([] { return connection->count_rows(); }).get();
  std::cout << "rows: " << rows << '\n';

  executor.shutdown();
  std::cout << "connections: " << open_connections << '\n';
}
