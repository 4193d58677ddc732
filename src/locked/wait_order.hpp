#pragma once

#include "locked/task_control.hpp"
#include "queue/task_header.hpp"
#include "queue/task_list.hpp"

#include <cstdint>
#include <functional>

namespace bulkhead::detail {

/// The pending entries that have left a lane's ring, and the order in which they get slots. Every
/// call is made under the lane's lock, and none can fail.
class WaitOrder {
 public:
  using Predicate = std::function<bool(Task&)>;

  WaitOrder() = default;
  WaitOrder(const WaitOrder&) = delete;
  WaitOrder& operator=(const WaitOrder&) = delete;
  virtual ~WaitOrder() = default;

  /// Calls `visit` on each entry.
  template <class Visitor>
  void for_each(Visitor visit) noexcept {
    const auto keep = [&](Task& entry) {
      visit(entry);
      return false;
    };
    TaskList none;
    remove_if(std::cref(keep), none);
  }

  [[nodiscard]] virtual bool empty() const noexcept = 0;
  /// The entry that has waited longest, or null.
  [[nodiscard]] virtual Task* oldest() const noexcept = 0;

  /// Entries arrive in the order of their submission.
  virtual void push(Task& entry) noexcept = 0;
  /// Takes out the entry that is next to get slots, or gives null if none may have them now.
  virtual Task* pop(std::int64_t free_slots, std::int64_t slots) noexcept = 0;
  virtual void remove(TaskControl& entry) noexcept = 0;
  /// Moves each entry that `matches` to `removed`.
  virtual void remove_if(const Predicate& matches, TaskList& removed) noexcept = 0;
};

/// First in, first out. Nothing overtakes a heavy entry.
class FifoOrder final : public WaitOrder {
 public:
  [[nodiscard]] bool empty() const noexcept override { return entries_.empty(); }
  [[nodiscard]] Task* oldest() const noexcept override { return entries_.front(); }

  void push(Task& entry) noexcept override { entries_.push(entry); }
  Task* pop(std::int64_t free_slots, std::int64_t /*slots*/) noexcept override {
    return !empty() && TaskHeader::of(*oldest()).weight() <= free_slots ? entries_.pop() : nullptr;
  }
  void remove(TaskControl& entry) noexcept override { entries_.remove(entry); }
  void remove_if(const Predicate& matches, TaskList& removed) noexcept override {
    entries_.move_if(std::cref(matches), removed);
  }

 private:
  TaskList entries_;
};

}  // namespace bulkhead::detail
