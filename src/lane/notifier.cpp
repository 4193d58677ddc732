#include "lane/notifier.hpp"

#include "lane/endings.hpp"

#include <mutex>

namespace bulkhead::detail {
namespace {

// How late a slow callback can make an expired future.
constexpr Nanos longest_delay = 500 * microsecond;

}  // namespace

void Notifier::hand_over(TaskList& ended, Nanos time) noexcept {
  if (ended.empty()) {
    return;
  }
  {
    const std::lock_guard lock(mutex_);
    while (Watched* watched = Watched::from(ended.pop())) {
      watched->start_by = time;  // Its wait is over, so the field is free to time this one.
      queue_.push(*watched);
      first_unannounced_ = first_unannounced_ != nullptr ? first_unannounced_ : watched;
    }
    has_work_.store(true);
  }
  parker_.notify();
  also_rouse_.notify_all();
  arm(time + longest_delay);
}

Nanos Notifier::ring(Nanos time) noexcept {
  const std::lock_guard lock(mutex_);
  if (!serving_) {  // It is only slow to wake.
    return first_unannounced_ != nullptr ? time + longest_delay : never;
  }
  for (Watched*& late = first_unannounced_; late != nullptr; late = Watched::from(late->next)) {
    if (late->start_by + longest_delay > time) {
      return late->start_by + longest_delay;
    }
    announce_drop(*late);
  }
  return never;
}

Watched* Notifier::next() noexcept {
  const std::lock_guard lock(mutex_);
  Watched* watched = Watched::from(queue_.pop());
  serving_ = watched != nullptr;
  if (watched == nullptr) {
    has_work_.store(false);
  } else if (watched == first_unannounced_) {
    first_unannounced_ = Watched::from(queue_.front());
  }
  return watched;
}

void Notifier::serve() noexcept {
  while (Watched* watched = next()) {
    finish(*watched);
  }
}

}  // namespace bulkhead::detail
