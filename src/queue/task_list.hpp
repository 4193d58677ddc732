#pragma once

#include <bulkhead/detail/task.hpp>

#include <cassert>
#include <cstdint>
#include <utility>

namespace bulkhead::detail {

/// An entry that can leave a list from the middle. Plain tasks have no room for the back link.
struct Removable : Task {
  static constexpr TaskOps marker{};

  Removable() noexcept : Task(marker) {}
  static Removable* from(Task* task) noexcept {
    return task != nullptr && task->ops == &marker ? static_cast<Removable*>(task) : nullptr;
  }

  Task* previous = nullptr;
};

/// A first-in, first-out list that never allocates.
class TaskList {
 public:
  TaskList() = default;
  TaskList(TaskList&& other) noexcept
      : front_(std::exchange(other.front_, nullptr)), back_(std::exchange(other.back_, nullptr)) {}

  /// This list must be empty.
  TaskList& operator=(TaskList&& other) noexcept {
    assert(empty());
    std::swap(front_, other.front_);
    std::swap(back_, other.back_);
    return *this;
  }

  [[nodiscard]] bool empty() const noexcept { return front_ == nullptr; }
  [[nodiscard]] Task* front() const noexcept { return front_; }

  /// It takes linear time.
  [[nodiscard]] std::int64_t count() const noexcept {
    std::int64_t total = 0;
    for (const Task* task = front_; task != nullptr; task = task->next) {
      ++total;
    }
    return total;
  }

  void push(Task& task) noexcept {
    task.next = nullptr;
    if (Removable* removable = Removable::from(&task)) {
      removable->previous = back_;
    }
    (back_ != nullptr ? back_->next : front_) = &task;
    back_ = &task;
  }

  /// Null if the list is empty.
  Task* pop() noexcept { return empty() ? nullptr : &remove_after(nullptr); }

  /// Moves each task that `matches` to the back of `removed`.
  template <class Matches>
  void move_if(Matches matches, TaskList& removed) noexcept {
    Task* previous = nullptr;
    while (Task* task = previous != nullptr ? previous->next : front_) {
      if (matches(*task)) {
        removed.push(remove_after(previous));
      } else {
        previous = task;
      }
    }
  }

  void remove(Removable& task) noexcept { remove_after(task.previous); }

  /// Removes the task that follows `previous`, or the first if that is null.
  Task& remove_after(Task* previous) noexcept {
    Task*& link = previous != nullptr ? previous->next : front_;
    Task& task = *std::exchange(link, link->next);
    if (Removable* follower = Removable::from(task.next)) {
      follower->previous = previous;
    }
    if (back_ == &task) {
      back_ = previous;
    }
    return task;
  }

 private:
  Task* front_ = nullptr;
  Task* back_ = nullptr;
};

}  // namespace bulkhead::detail
