#pragma once

#include "platform/signal_mask.hpp"

#include <pthread.h>

#include <cstddef>
#include <functional>
#include <optional>
#include <string_view>

namespace bulkhead::detail {

/// The stack that a thread gets if it asks for none.
std::size_t default_stack_size() noexcept;

/// A thread with a name, a stack size and a signal mask.
class Thread {
 public:
  /// It is named after `owner` and `job`, shortened to fit. Throws `std::system_error`.
  /// A thread that runs user code needs the `mask` of the thread that constructed its executor.
  Thread(std::string_view owner, std::string_view job, std::optional<std::size_t> stack_size,
         std::function<void()> body, const SignalMask& mask = SignalMask::of_this_thread());
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  /// Joins the thread, unless it is the caller, which then ends by itself.
  ~Thread();

 private:
  pthread_t handle_{};
};

}  // namespace bulkhead::detail
