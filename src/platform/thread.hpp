#pragma once

#include <pthread.h>

#include <cstddef>
#include <functional>
#include <optional>
#include <string_view>

namespace bulkhead::detail {

/// A thread with a stack size and a name, which takes no asynchronous signal.
class Thread {
 public:
  /// It is named after `owner` and `job`, shortened to fit. Throws `std::system_error`.
  Thread(std::string_view owner, std::string_view job, std::optional<std::size_t> stack_size,
         std::function<void()> body);
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  /// Joins the thread, unless it is the caller, which then ends by itself.
  ~Thread();

 private:
  pthread_t handle_{};
};

}  // namespace bulkhead::detail
