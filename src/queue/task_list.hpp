#pragma once

#include <bulkhead/detail/task.hpp>

#include <cstdint>
#include <utility>

namespace bulkhead::detail {

/// Which of a backlog's lists an entry is in.
enum class Shelf : std::uint8_t { none, ready, waiting };

/// An entry that can leave a list from the middle. Plain tasks have no room for the back link.
struct Removable : Task {
  static constexpr TaskOps marker{};

  Removable() noexcept : Task(marker) {}
  static Removable* from(Task* task) noexcept {
    return task != nullptr && task->ops == &marker ? static_cast<Removable*>(task) : nullptr;
  }

  [[nodiscard]] bool in_backlog() const noexcept { return shelf != Shelf::none; }

  Task* previous = nullptr;
  Shelf shelf = Shelf::none;  ///< It changes only under the lane's lock.
};

/// A first-in, first-out list that never allocates.
class TaskList {
 public:
  TaskList() = default;
  TaskList(const TaskList&) = delete;
  TaskList& operator=(const TaskList&) = delete;

  [[nodiscard]] bool empty() const noexcept { return front_ == nullptr; }
  [[nodiscard]] Task* front() const noexcept { return front_; }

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

  /// Calls `remove(previous)` for each task that `matches`, and that must take it out.
  template <class Matches, class Remove>
  void for_each_match(Matches matches, Remove remove) noexcept {
    Task* previous = nullptr;
    while (Task* task = previous != nullptr ? previous->next : front_) {
      if (matches(*task)) {
        remove(previous);
      } else {
        previous = task;
      }
    }
  }

  void remove(Removable& task) noexcept { remove_after(task.previous); }

 private:
  Task* front_ = nullptr;
  Task* back_ = nullptr;
};

}  // namespace bulkhead::detail
