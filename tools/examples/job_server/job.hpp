#pragma once

#include <charconv>
#include <chrono>
#include <condition_variable>
#include <ctime>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string_view>

namespace job_server {

inline constexpr unsigned max_milliseconds = 60'000;

/// Empty unless the text is a whole number, of at most `max_milliseconds`.
inline std::optional<std::chrono::milliseconds> parse_milliseconds(std::string_view digits) {
  unsigned count = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), count);
  if (error != std::errc() || end != digits.end() || count > max_milliseconds) {
    return std::nullopt;
  }
  return std::chrono::milliseconds(count);
}

/// Stands for real work: it blocks, as a query does, or it computes.
struct Job {
  /// Reads "sleep_ms=N" or "cpu_ms=N".
  static std::optional<Job> from_query(std::string_view query) {
    const bool computes = query.starts_with("cpu_ms=");
    if (!computes && !query.starts_with("sleep_ms=")) {
      return std::nullopt;
    }
    const auto length = parse_milliseconds(query.substr(query.find('=') + 1));
    return length ? std::optional(Job{computes, *length}) : std::nullopt;
  }

  /// False if it was asked to stop: for its client's hang-up, its deadline or the end of the grace.
  bool operator()(const std::stop_token& stop) const {
    if (computes) {
      const auto end = cpu_time() + length;
      while (cpu_time() < end && !stop.stop_requested()) {
      }
    } else {
      std::mutex mutex;
      std::unique_lock lock(mutex);
      std::condition_variable_any().wait_for(lock, stop, length, [] { return false; });
    }
    return !stop.stop_requested();
  }

  static std::chrono::nanoseconds cpu_time() {
    timespec used{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
  }

  bool computes;
  std::chrono::milliseconds length;
};

}  // namespace job_server
