#include "contenders/event_loop.hpp"

#include <asio/bind_executor.hpp>
#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <bulkhead/asio.hpp>

#include <exception>
#include <utility>

namespace perf {

struct EventLoop::Context {
  asio::io_context io{1};
  asio::executor_work_guard<asio::io_context::executor_type> work{io.get_executor()};
  std::size_t replies = 0;
};

EventLoop::EventLoop() : context_(std::make_unique<Context>()) {}
EventLoop::~EventLoop() = default;

void EventLoop::reply() {
  asio::post(context_->io, [this] { ++context_->replies; });
}

void EventLoop::async_run(const bulkhead::Lane& lane, Serve task) {
  const auto handler = [this](const std::exception_ptr& error) {
    if (error) {
      std::rethrow_exception(error);
    }
    ++context_->replies;
  };
  bulkhead::asio::async_run(lane, task, asio::bind_executor(context_->io, handler));
}

std::size_t EventLoop::poll() {
  context_->io.poll();
  return std::exchange(context_->replies, 0);
}

}  // namespace perf
