#pragma once

#include <termios.h>

#include <chrono>
#include <csignal>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace bulkhead::cli {

/// Uses the terminal's alternate screen until it is destroyed. Meanwhile, the signals that would
/// end the program arrive as events, so that the terminal is always restored.
class Screen {
 public:
  enum class Event { time_passed, resized, quit };

  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  [[nodiscard]] static std::size_t width();
  [[nodiscard]] static std::size_t height();

  /// Replaces what is shown.
  static void show(const std::vector<std::string>& lines);

  Event wait_until(std::chrono::steady_clock::time_point when);

 private:
  std::optional<termios> keyboard_;  // The settings to restore, if the input is a terminal.
  sigset_t old_mask_{};
  int signals_ = -1;
};

}  // namespace bulkhead::cli
