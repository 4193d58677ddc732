#pragma once

// The tests are built twice: for standalone Asio and for Boost.Asio.

#include <bulkhead/asio.hpp>

#ifdef BULKHEAD_BOOST_ASIO
#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/defer.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/io_context_strand.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>
#define ASIO_SUITE BoostAsio
namespace net = boost::asio;
#else
#include <asio/any_io_executor.hpp>
#include <asio/bind_cancellation_slot.hpp>
#include <asio/bind_executor.hpp>
#include <asio/co_spawn.hpp>
#include <asio/defer.hpp>
#include <asio/detached.hpp>
#include <asio/dispatch.hpp>
#include <asio/io_context_strand.hpp>
#include <asio/steady_timer.hpp>
#include <asio/strand.hpp>
#include <asio/thread_pool.hpp>
#include <asio/use_awaitable.hpp>
#include <asio/use_future.hpp>
#define ASIO_SUITE StandaloneAsio
namespace net = asio;
#endif

#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/rig.hpp"
#include "support/sanitizers.hpp"
#include "support/threads.hpp"

namespace bulkhead::test {

using asio::async_acquire;
using asio::async_run;

// One type of handler serves most tests, as each new one compiles the whole adapter again.
using Handler = std::function<void(std::exception_ptr)>;

inline Reason reason_in(const std::exception_ptr& error) {
  return error ? reason_thrown_by([&] { std::rethrow_exception(error); }) : Reason::none;
}

inline void rethrow(const std::exception_ptr& error) {
  if (error) {
    std::rethrow_exception(error);
  }
}

class ASIO_SUITE : public testing::Test {
 protected:
  Handler record() {
    return [this](const std::exception_ptr& error) { outcomes.push_back(reason_in(error)); };
  }

  void start(const Job& job, const net::any_io_executor& where, const Handler& handler,
             const TaskOptions& options = {}, net::cancellation_slot slot = {}) const {
    async_run(rig.lane, job, options,
              net::bind_cancellation_slot(slot, net::bind_executor(where, handler)));
  }

  void start(const Job& job, const TaskOptions& options = {}, net::cancellation_slot slot = {}) {
    start(job, io.get_executor(), record(), options, slot);
  }

  void expect_outcomes(const std::vector<Reason>& expected) {
    io.run();
    EXPECT_EQ(outcomes, expected);
    rig.finish();
  }

  Rig rig{1, 3};
  net::io_context io;
  net::cancellation_signal signal;
  std::vector<Reason> outcomes;
};

}  // namespace bulkhead::test
