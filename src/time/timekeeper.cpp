#include "time/timekeeper.hpp"

#include "platform/extremes.hpp"

#include <algorithm>
#include <climits>

namespace bulkhead::detail {

Timekeeper::Alarm::Alarm(Timekeeper& keeper) noexcept
    : keeper_(keeper), index_(keeper.alarms_.size()) {
  keeper.alarms_.push_back(this);  // There is room.
}

void Timekeeper::Alarm::ask(Nanos due) noexcept {
  lower_to(wanted_, due);
  if (!keeper_.asked_.contains(index_)) {
    keeper_.asked_.add(index_);
  }
  keeper_.parker_.notify();
}

Timekeeper::Timekeeper(std::size_t most_alarms) : asked_(most_alarms) {
  alarms_.reserve(most_alarms);
}

void Timekeeper::receive() noexcept {
  asked_.find(0, [this](std::size_t index) {
    asked_.claim(index);
    promise(*alarms_[index], alarms_[index]->wanted_.exchange(never));
    return false;
  });
}

void Timekeeper::promise(Alarm& alarm, Nanos due) noexcept {
  if (!alarm.rings_by(due)) {
    alarm.promised_.store(due, relaxed);  // Whoever misses it only asks again.
    wheel_.schedule(alarm, due);
  }
}

void Timekeeper::run() noexcept {
  // Looking for requests reads a bit for every alarm.
  constexpr int rings_between_looks = 16;
  while (!stopping_.load()) {
    receive();
    for (int rings = 0; rings < rings_between_looks; ++rings) {
      int budget = INT_MAX;
      const Nanos time = now();
      auto* alarm = static_cast<Alarm*>(wheel_.pop_due(time, budget));
      if (alarm == nullptr) {
        parker_.wait(wheel_.next_work(), [this] { return !asked_.empty() || stopping_.load(); });
        break;
      }
      // Withdrawn before it rings: whoever relied on it has done what the ringing must see.
      alarm->promised_.store(never);
      // An alarm with more to do goes behind all that are due by now.
      promise(*alarm, std::max(alarm->ring(time), time + 1));
    }
  }
}

void Timekeeper::stop() noexcept {
  stopping_.store(true);
  parker_.notify_all();
}

}  // namespace bulkhead::detail
