#include "time/timer_thread.hpp"

#include "platform/extremes.hpp"

#include <algorithm>
#include <cassert>
#include <climits>

namespace bulkhead::detail {

Alarm::Alarm(TimerThread& thread, Handler handler) noexcept
    : thread_(thread), index_(thread.alarms_.size()), handler_(std::move(handler)) {
  assert(thread.alarms_.size() < thread.alarms_.capacity());
  thread.alarms_.push_back(this);
}

void Alarm::request(Nanos due) noexcept {
  lower_to(requested_, due);
  if (!thread_.requests_.contains(index_)) {
    thread_.requests_.add(index_);
  }
  thread_.requested_.notify();
}

TimerThread::TimerThread(std::size_t most_alarms, const Clock& clock)
    : requests_(most_alarms), wheel_(clock) {
  alarms_.reserve(most_alarms);
}

void TimerThread::receive_requests() noexcept {
  requests_.find(0, [this](std::size_t index) {
    requests_.claim(index);
    promise(*alarms_[index], alarms_[index]->requested_.exchange(never));
    return false;
  });
}

void TimerThread::promise(Alarm& alarm, Nanos due) noexcept {
  if (!alarm.fires_by(due)) {
    alarm.promised_.store(due, relaxed);  // Whoever misses it only asks again.
    wheel_.schedule(alarm, due);
  }
}

bool TimerThread::fire_one(Nanos time) noexcept {
  int budget = INT_MAX;
  auto* alarm = static_cast<Alarm*>(wheel_.pop_due(time, budget));
  if (alarm != nullptr) {
    // Withdrawn before the handler runs, so that it sees the work of all who relied on the promise.
    alarm->promised_.store(never);
    // An alarm with more to do goes behind all that are due by now.
    promise(*alarm, std::max(alarm->handler_(time), time + 1));
  }
  return alarm != nullptr;
}

void TimerThread::run() noexcept {
  // Looking for requests reads a bit for every alarm.
  constexpr int fires_between_looks = 16;
  // The thread has no timer slack, so a lone timer is on time. Dense timers share a wake-up.
  constexpr Nanos shortest_period = 50 * microsecond;
  Nanos next_round = 0;
  while (!stopping_.load()) {
    receive_requests();
    const Nanos start = now();
    int fired = 0;
    while (fired < fires_between_looks && fire_one(now())) {
      ++fired;
    }
    next_round = fired > 0 ? start + shortest_period : next_round;
    if (fired < fires_between_looks) {
      requested_.wait(std::max(wheel_.next_work(), next_round),
                      [this] { return !requests_.empty() || stopping_.load(); });
    }
  }
}

void TimerThread::stop() noexcept {
  stopping_.store(true);
  requested_.notify();
}

}  // namespace bulkhead::detail
