#pragma once

#include <bulkhead/bulkhead.hpp>

#include <gtest/gtest.h>

#include <atomic>
#include <functional>
#include <ostream>
#include <stdexcept>
#include <string>
#include <string_view>

#include "waiting.hpp"

// Small tasks, and ways to say how one ended.
namespace bulkhead {

/// GoogleTest finds this by its name.
inline void PrintTo(Reason reason, std::ostream* out) { *out << to_string(reason); }

namespace test {

/// Each type of callable compiles the submitting path again, so most tests use this one.
using Job = std::function<void()>;

struct TaskError : std::runtime_error {
  TaskError() : std::runtime_error("the task broke") {}
};

inline constexpr auto nothing = [] {};
inline constexpr auto throwing = [] { throw TaskError(); };

/// An `on_error` for tests that drop too many tasks to log.
inline void ignore_failure(const Failure& /*failure*/) {}

/// A plain task that adds one.
inline auto counting(std::atomic<int>& count) {
  return [&count] { ++count; };
}

/// `none` if the call returns, `threw` for a `TaskError`, and otherwise the `Error`'s reason.
inline Reason reason_thrown_by(const Job& call) {
  try {
    call();
    return Reason::none;
  } catch (const Error& error) {
    return error.reason();
  } catch (const TaskError&) {
    return Reason::threw;
  }
}

/// Waits for the future, uses it up, and says how its task ended.
template <class R>
Reason outcome(Future<R>& future) {
  if (!future.wait_for(patience)) {
    throw std::runtime_error("the future never became ready");
  }
  return reason_thrown_by([&] { static_cast<void>(future.get()); });
}

template <class R>
Reason outcome(Future<R>&& future) {
  return outcome(future);
}

/// As `outcome`, for a future that must be ready already.
template <class R>
Reason outcome_now(Future<R>& future) {
  EXPECT_TRUE(future.ready());
  return outcome(future);
}

/// The message of the exception that the call must throw.
template <class Exception>
std::string message_thrown_by(const Job& call) {
  try {
    call();
  } catch (const Exception& error) {
    return error.what();
  }
  ADD_FAILURE() << "nothing was thrown";
  return "";
}

inline testing::AssertionResult mentions(const std::string& text,
                                         std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) {
    if (text.find(part) == std::string::npos) {
      return testing::AssertionFailure() << '"' << part << "\" is not in \"" << text << '"';
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace test
}  // namespace bulkhead
