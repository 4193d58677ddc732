#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "support/outcomes.hpp"
#include "support/waiting.hpp"

// Things for a task to capture, which show when the library moves and destroys it.
namespace bulkhead::test {

/// Calls `action` when its last copy is destroyed.
inline std::shared_ptr<void> on_destruction(std::function<void()> action) {
  return {nullptr, [action = std::move(action)](void*) { action(); }};
}

/// A task that does nothing but own `capture`.
inline std::function<void()> holding(std::shared_ptr<void> capture) {
  return [capture = std::move(capture)] {};
}

struct ThrowsWhenCopied {
  ThrowsWhenCopied() = default;
  ThrowsWhenCopied(const ThrowsWhenCopied& /*other*/) { throw TaskError(); }
  ThrowsWhenCopied(ThrowsWhenCopied&&) = default;
  void operator()() const {}
};

/// A plain, move-only task that stops its submitter in mid-submission: its first move waits at the
/// gate. It holds a value, to show whether the caller gets it back.
class FreezingTask {
 public:
  explicit FreezingTask(const Gate& gate) : freeze_(std::make_unique<Gate::Task>(gate.task())) {}
  FreezingTask(FreezingTask&& other) noexcept : value_(std::move(other.value_)) {
    if (const auto freeze = std::move(other.freeze_)) {
      (*freeze)();
    }
  }

  [[nodiscard]] bool holds_its_value() const { return value_ != nullptr; }
  void operator()() const {}

 private:
  std::unique_ptr<Gate::Task> freeze_;
  std::unique_ptr<int> value_ = std::make_unique<int>();
};

}  // namespace bulkhead::test
