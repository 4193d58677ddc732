#include <bulkhead/asio.hpp>

#include <asio/bind_executor.hpp>
#include <asio/io_context.hpp>

#include <exception>

#include "expect.hpp"

int main() {
  bulkhead::Executor executor;
  asio::io_context loop;
  int answer = 0;
  auto keep = [&](const std::exception_ptr& /*error*/, int value) { answer = value; };
  bulkhead::asio::async_run(
      executor, "key", [] { return 42; }, asio::bind_executor(loop, keep));
  loop.run();
  expect(answer == 42, "the handler gets the result");
}
