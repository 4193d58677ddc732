#include "results/error_sink.hpp"

#include "platform/stderr.hpp"

#include <array>
#include <cinttypes>
#include <climits>
#include <cstdio>
#include <string_view>
#include <utility>

namespace bulkhead::detail {
namespace {

constexpr Nanos line_gap = second;
constexpr std::size_t longest_text = 400;
// Escaping may make a text four times as long, and a line of three must fit in one write to a pipe.
constexpr std::size_t longest_escaped = PIPE_BUF / 4;

// Names and messages may come from clients, and must not drive a terminal or forge a log line.
std::string printable(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string safe;
  for (const unsigned char byte : text.substr(0, longest_text)) {
    if (safe.size() >= longest_escaped) {
      break;
    }
    if (byte >= ' ' && byte <= '~') {
      safe += static_cast<char>(byte);
    } else {
      safe += {'\\', 'x', digits[byte / 16], digits[byte % 16]};
    }
  }
  return safe;
}

std::string describe(const Failure& failure) {
  std::string reason(to_string(failure.reason));
  if (failure.reason != Reason::threw) {
    return reason;
  }
  try {
    std::rethrow_exception(failure.exception);
  } catch (const std::exception& error) {
    return reason + ": " + printable(error.what());
  } catch (...) {
    return reason + " something that is no std::exception";
  }
}

std::exception_ptr make_error(const Admission& verdict) noexcept {
  try {
    return std::make_exception_ptr(Error(verdict));
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace

ErrorHandler::ErrorHandler(std::string_view executor, std::function<void(const Failure&)> on_error)
    : prefix_("bulkhead: executor '" + printable(executor) + "'"), on_error_(std::move(on_error)) {}

ErrorHandler::~ErrorHandler() {
  if (const std::uint64_t unprinted = unprinted_.load(relaxed); unprinted > 0) {
    std::array<char, PIPE_BUF> line{};  // A destructor must not run out of memory.
    static_cast<void>(std::snprintf(line.data(), line.size(),
                                    "%s: %" PRIu64 " more failed since the last line\n",
                                    prefix_.c_str(), unprinted));
    try_write_stderr(line.data());
  }
}

bool ErrorHandler::wants_failure() noexcept {
  if (on_error_) {
    return true;
  }
  const Nanos time = now();
  Nanos next = next_line_.load(relaxed);
  if (time >= next && next_line_.compare_exchange(next, time + line_gap, relaxed)) {
    return true;
  }
  unprinted_.fetch_add(1, relaxed);
  return false;
}

void ErrorHandler::tell(const Failure& failure) {
  if (on_error_) {
    on_error_(failure);
    return;
  }
  const std::uint64_t earlier = unprinted_.exchange(0, relaxed);
  bool printed = false;
  try {
    const auto part = [](const char* what, const std::string& text) {
      return text.empty() ? "" : std::string(", ") + what + " '" + printable(text) + "'";
    };
    const std::string where = part("lane", failure.lane) + part("key", failure.key) +
                              part("label", failure.label) +
                              (failure.lane.empty() ? "" : ": task ended");
    std::string line = prefix_ + where + ": " + describe(failure);
    if (earlier > 0) {
      line += " (and " + std::to_string(earlier) + " more since the last line)";
    }
    printed = try_write_stderr(line + "\n");
  } catch (const std::bad_alloc&) {  // The failure is counted instead.
  }
  if (!printed) {
    unprinted_.fetch_add(earlier + 1, relaxed);
  }
}

ErrorSink::ErrorSink(std::shared_ptr<ErrorHandler> handler, const std::string* lane,
                     int slots) noexcept
    : handler_(std::move(handler)), lane_(lane), slots_(slots) {}

ErrorSink* ErrorSink::share() noexcept {
  owners_.fetch_add(1, relaxed);
  return this;
}

void ErrorSink::Release::operator()(ErrorSink* sink) const noexcept {
  if (sink->owners_.fetch_sub(1) == 1) {
    delete sink;
  }
}

FailureName* FailureName::try_make(TaskName name) noexcept {
  try {
    auto* copy = name.empty() ? nullptr : new FailureName;
    if (copy != nullptr) {
      copy->label_ = name.label;
      copy->key_size_ = name.key.copy(copy->key_.data(), copy->key_.size());
    }
    return copy;
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

void ErrorSink::report(Reason reason, std::exception_ptr thrown, TaskName name) noexcept {
  if (!handler_->wants_failure()) {
    return;
  }
  Failure failure{.reason = reason,
                  .exception = thrown ? std::move(thrown) : make_error(verdict(reason))};
  try {
    failure.lane = *lane_;
    failure.key = name.key;
    failure.label = name.label != nullptr ? name.label : "";
  } catch (const std::bad_alloc&) {  // The owner is still told, without the name.
  }
  try {
    handler_->tell(failure);
  } catch (...) {  // There is nobody left to tell.
  }
}

void report_without_executor(const std::string& lane, std::exception_ptr thrown) noexcept {
  try {
    ErrorHandler("(ended)", nullptr).tell({lane, Reason::threw, std::move(thrown)});
  } catch (const std::bad_alloc&) {  // There is no memory for the line.
  }
}

}  // namespace bulkhead::detail
