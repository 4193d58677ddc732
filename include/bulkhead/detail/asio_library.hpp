#pragma once

// Chooses between standalone Asio and Boost.Asio. Each gets an inline namespace of its own, so
// that one program can use both, in different source files.

#include <utility>  // Boost 1.74 needs it in C++20 and does not include it.

#ifdef BULKHEAD_BOOST_ASIO
#define BULKHEAD_ASIO_LIBRARY with_boost
#include <boost/asio/associated_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/system_executor.hpp>
#include <boost/asio/version.hpp>
#if BOOST_ASIO_VERSION >= 102000
#define BULKHEAD_ASIO_HAS_SLOTS
#include <boost/asio/associated_cancellation_slot.hpp>
#endif
#if BOOST_ASIO_VERSION >= 103100
#define BULKHEAD_ASIO_HAS_TIMEOUTS
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/cancel_after.hpp>
#include <boost/asio/cancel_at.hpp>
#include <boost/asio/dispatch.hpp>
#endif
#else
#define BULKHEAD_ASIO_LIBRARY standalone
#include <asio/associated_executor.hpp>
#include <asio/async_result.hpp>
#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/posix/basic_stream_descriptor.hpp>
#include <asio/post.hpp>
#include <asio/strand.hpp>
#include <asio/system_executor.hpp>
#include <asio/version.hpp>
#if ASIO_VERSION >= 102000
#define BULKHEAD_ASIO_HAS_SLOTS
#include <asio/associated_cancellation_slot.hpp>
#endif
#if ASIO_VERSION >= 103100
#define BULKHEAD_ASIO_HAS_TIMEOUTS
#include <asio/bind_executor.hpp>
#include <asio/cancel_after.hpp>
#include <asio/cancel_at.hpp>
#include <asio/dispatch.hpp>
#endif
#endif

namespace bulkhead::detail {
inline namespace BULKHEAD_ASIO_LIBRARY {
#ifdef BULKHEAD_BOOST_ASIO
namespace net = ::boost::asio;
#else
namespace net = ::asio;
#endif

/// A handler with no executor of its own runs on the system pool. From Asio 1.37 the default would
/// be an inline executor, which nothing can be posted to.
template <class Handler>
using ExecutorOf = net::associated_executor_t<Handler, net::system_executor>;

template <class Handler>
ExecutorOf<Handler> executor_of(const Handler& handler) {
  return net::get_associated_executor(handler, net::system_executor());
}

}  // namespace BULKHEAD_ASIO_LIBRARY
}  // namespace bulkhead::detail
