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
#include <boost/asio/post.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/version.hpp>
#if BOOST_ASIO_VERSION >= 102000
#define BULKHEAD_ASIO_HAS_SLOTS
#include <boost/asio/associated_cancellation_slot.hpp>
#endif
#else
#define BULKHEAD_ASIO_LIBRARY standalone
#include <asio/associated_executor.hpp>
#include <asio/async_result.hpp>
#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <asio/strand.hpp>
#include <asio/version.hpp>
#if ASIO_VERSION >= 102000
#define BULKHEAD_ASIO_HAS_SLOTS
#include <asio/associated_cancellation_slot.hpp>
#endif
#endif

namespace bulkhead::detail {
inline namespace BULKHEAD_ASIO_LIBRARY {
#ifdef BULKHEAD_BOOST_ASIO
namespace net = ::boost::asio;
#else
namespace net = ::asio;
#endif
}  // namespace BULKHEAD_ASIO_LIBRARY
}  // namespace bulkhead::detail
