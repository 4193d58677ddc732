#pragma once

#include <utility>

namespace bulkhead::detail {

class LaneState;
class Runtime;
class Worker;

/// Marks, for a scope, that this thread runs an executor's tasks, callbacks or hooks. Scopes nest:
/// a task may cancel another of its lane, and so run that one's callback.
class CurrentTask {
 public:
  /// `worker` is given if the scope takes up one of the executor's workers.
  CurrentTask(const Runtime& runtime, LaneState* lane, Worker* worker) noexcept
      : runtime_(&runtime), lane_(lane), worker_(worker), outer_(std::exchange(top, this)) {}
  CurrentTask(const CurrentTask&) = delete;
  CurrentTask& operator=(const CurrentTask&) = delete;
  ~CurrentTask() { top = outer_; }

  static LaneState* lane() noexcept { return top != nullptr ? top->lane_ : nullptr; }
  /// Null unless the innermost scope takes up a worker.
  static Worker* worker() noexcept { return top != nullptr ? top->worker_ : nullptr; }

  /// False on a thread that is working for another lane, which `lane`'s user code must not hold up.
  static bool may_run_code_of(const LaneState& lane) noexcept {
    return top == nullptr || top->lane_ == &lane;
  }

  static bool is_inside(const Runtime& runtime) noexcept {
    return find([&](const CurrentTask& scope) { return scope.runtime_ == &runtime; }) != nullptr;
  }

  /// This thread, if it is running a task or callback as one of `runtime`'s workers.
  static Worker* worker_of(const Runtime* runtime) noexcept {
    const CurrentTask* found = find([&](const CurrentTask& scope) {
      return scope.runtime_ == runtime && scope.worker_ != nullptr;
    });
    return found != nullptr ? found->worker_ : nullptr;
  }

 private:
  template <class Matches>
  static const CurrentTask* find(Matches matches) noexcept {
    const CurrentTask* scope = top;
    while (scope != nullptr && !matches(*scope)) {
      scope = scope->outer_;
    }
    return scope;
  }

  static inline constinit thread_local const CurrentTask* top = nullptr;

  const Runtime* runtime_;
  LaneState* lane_;
  Worker* worker_;
  const CurrentTask* outer_;
};

}  // namespace bulkhead::detail
