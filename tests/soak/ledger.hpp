#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace bulkhead::soak {

/// Prints `what`, and ends the process with status 1.
[[noreturn]] void fail(const std::string& what);

/// A task's line in a ledger, which the task carries as a capture. Every way that a task can end
/// destroys its captures, so the destructor closes the line.
class Ticket {
 public:
  /// | the task's number: 62 bits | its stage: 2 bits |
  using Line = std::atomic<std::uint64_t>;
  enum Stage : std::uint8_t { blank, open, closed_unrun, closed_run };
  static constexpr std::uint64_t stages = 4;

  Ticket(Line& line, std::uint64_t number) noexcept : line_(&line), number_(number) {
    line.store(number * stages + open, std::memory_order_relaxed);
  }
  Ticket(Ticket&& other) noexcept
      : line_(std::exchange(other.line_, nullptr)), number_(other.number_) {}

  ~Ticket() {
    if (line_ != nullptr) {
      const std::uint64_t closed = number_ * stages + (ran_ ? closed_run : closed_unrun);
      if (line_->exchange(closed, std::memory_order_relaxed) != number_ * stages + open) {
        fail("doubled: task " + std::to_string(number_) + " ended twice");
      }
    }
  }

  void note_run() {
    if (line_ == nullptr || std::exchange(ran_, true)) {
      fail("doubled: task " + std::to_string(number_) + " ran twice, or after it was moved");
    }
  }

  [[nodiscard]] std::uint64_t number() const noexcept { return number_; }

 private:
  Line* line_;
  std::uint64_t number_;
  bool ran_ = false;
};

/// Follows every task of one submitter in constant memory: a line is used again only after its
/// task has been seen to end. For one thread at a time.
class Ledger {
 public:
  /// Waits for the line's last task, so a lost one stops the run.
  Ticket issue() {
    Ticket::Line& line = lines_[issued_ % lines];
    collect(line);
    return {line, issued_++};
  }

  /// Waits for every task.
  void collect_all();

  std::uint64_t ran = 0;
  std::uint64_t unrun = 0;  ///< Refused or dropped.

 private:
  // More than all the lanes hold, so that a submitter seldom waits here.
  static constexpr std::size_t lines = 1 << 15;

  void collect(Ticket::Line& line) {
    std::uint64_t stage = line.load(std::memory_order_relaxed) % Ticket::stages;
    if (stage == Ticket::open) [[unlikely]] {
      stage = wait_for_close(line);
    }
    ran += stage == Ticket::closed_run ? 1 : 0;
    unrun += stage == Ticket::closed_unrun ? 1 : 0;
  }
  static std::uint64_t wait_for_close(const Ticket::Line& line);

  std::vector<Ticket::Line> lines_ = std::vector<Ticket::Line>(lines);
  std::uint64_t issued_ = 0;
};

}  // namespace bulkhead::soak
