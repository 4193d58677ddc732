#pragma once

#include "platform/sync.hpp"
#include "results/task_name.hpp"

#include <bulkhead/detail/pooled.hpp>
#include <bulkhead/key.hpp>
#include <bulkhead/outcome.hpp>

#include <array>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace bulkhead::detail {

/// An executor's `on_error`. The default writes at most one line a second to stderr, and never
/// waits for it. Each line gives the count of the failures that got none.
class ErrorHandler {
 public:
  ErrorHandler(std::string_view executor, std::function<void(const Failure&)> on_error);
  ErrorHandler(const ErrorHandler&) = delete;
  ErrorHandler& operator=(const ErrorHandler&) = delete;
  /// Prints the last count, if stderr takes it.
  ~ErrorHandler();

  /// False if a failure would only be counted, so that nobody need build its exception.
  bool wants_failure() noexcept;
  void tell(const Failure& failure);

 private:
  std::string prefix_;
  std::function<void(const Failure&)> on_error_;
  Atomic<Nanos> next_line_;
  Atomic<std::uint64_t> unprinted_;
};

/// Where one lane's failures go. Failed futures share it, because they may outlive the executor.
class ErrorSink {
 public:
  struct Release {
    void operator()(ErrorSink* sink) const noexcept;
  };
  using Owner = std::unique_ptr<ErrorSink, Release>;

  ErrorSink(std::shared_ptr<ErrorHandler> handler, const std::string* lane, int slots) noexcept;

  /// One more owner, who must `Release` it.
  ErrorSink* share() noexcept;
  void set_slots(int slots) noexcept { slots_.store(slots, relaxed); }

  [[nodiscard]] Admission verdict(Reason reason) const noexcept {
    return {lane_, reason, slots_.load(relaxed)};
  }

  /// Runs user code. `thrown` is null unless the reason is `threw`.
  void report(Reason reason, std::exception_ptr thrown, TaskName name = {}) noexcept;

 private:
  std::shared_ptr<ErrorHandler> handler_;
  const std::string* lane_;
  Atomic<int> slots_;
  Atomic<std::uint64_t> owners_{1};
};

/// A failed future's copy of its task's name, for `on_error` in case nobody looks at the future.
class FailureName : public Pooled {
 public:
  /// Null if the name is empty, or if memory has run out.
  static FailureName* try_make(TaskName name) noexcept;
  [[nodiscard]] TaskName get() const noexcept { return {{key_.data(), key_size_}, label_}; }

 private:
  const char* label_ = nullptr;
  std::size_t key_size_ = 0;
  std::array<char, max_key_bytes> key_;
};

/// As the default `on_error`, for what a callback threw when its executor was gone.
void report_without_executor(const std::string& lane, std::exception_ptr thrown) noexcept;

}  // namespace bulkhead::detail
