// Blocking work leaves an Asio loop for a lane, and its result comes back to the loop.

#include <bulkhead/asio.hpp>

#include <asio/co_spawn.hpp>
#include <asio/detached.hpp>
#include <asio/io_context.hpp>
#include <asio/use_awaitable.hpp>

#include <iostream>

namespace {

asio::awaitable<void> handle_request(const bulkhead::Executor& executor) {
  const int rows = co_await bulkhead::asio::async_run(
      executor, "tenant-1", [] { return 42; }, asio::use_awaitable);
  std::cout << "rows: " << rows << '\n';

  // A permit limits work that is already asynchronous, and takes no thread.
  const bulkhead::Lane upstream = executor.lane("upstream");
  const bulkhead::Permit permit =
      co_await bulkhead::asio::async_acquire(upstream, asio::use_awaitable);
  try {
    const bulkhead::Permit another =
        co_await bulkhead::asio::async_acquire(upstream, asio::use_awaitable);
  } catch (const bulkhead::Error& error) {
    std::cout << error.lane() << " said " << to_string(error.reason()) << '\n';
  }
}

}  // namespace

int main() {
  const bulkhead::Executor executor(
      {.partitions = 2, .lanes = {{.name = "upstream", .queue_capacity = 0}}});
  asio::io_context io;
  asio::co_spawn(io, handle_request(executor), asio::detached);
  io.run();
}
