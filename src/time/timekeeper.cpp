#include "time/timekeeper.hpp"

#include "platform/channel.hpp"

#include <array>
#include <climits>
#include <span>
#include <utility>

namespace bulkhead::detail {

struct Timekeeper::Inbox {
  Channel<Alarm> channel;
  Channel<Alarm>::Consumer consumer;
};

Timekeeper::Timekeeper() : inbox_(std::make_unique<Inbox>()) {}

Timekeeper::~Timekeeper() = default;

void Timekeeper::send(Alarm& alarm) noexcept {
  if (alarm.in_transit_.exchange(true)) {
    return;  // It has yet to be filed, which reads the new time.
  }
  if (!inbox_->channel.push(&alarm)) {
    alarm.next_stray_ = strays_.load();
    while (!strays_.compare_exchange(alarm.next_stray_, &alarm)) {
    }
  }
  unread_.fetch_add(1);
  parker_.notify();
}

void Timekeeper::receive() noexcept {
  if (unread_.load() == 0) {
    return;
  }
  unread_.exchange(0);
  const auto accept = [this](Alarm* alarm) {
    alarm->in_transit_.store(false);
    file(*alarm);
  };
  std::array<Alarm*, 64> batch{};
  while (const std::size_t count = inbox_->channel.pop(inbox_->consumer, batch)) {
    std::ranges::for_each(std::span(batch).first(count), accept);
  }
  for (Alarm* stray = strays_.exchange(nullptr); stray != nullptr;) {
    accept(std::exchange(stray, stray->next_stray_));
  }
}

void Timekeeper::file(Alarm& alarm) noexcept {
  if (const Nanos due = alarm.due_.load(); due != never) {
    wheel_.schedule(alarm, due);
  }
}

void Timekeeper::run() noexcept {
  while (!stopping_.load()) {
    receive();
    const Nanos time = now();
    int budget = INT_MAX;
    if (Timer* timer = wheel_.pop_due(time, budget)) {
      auto& alarm = static_cast<Alarm&>(*timer);
      // Cleared before it rings: whoever saw it set has done what the ringing must see.
      alarm.due_.store(never);
      // An alarm with more to do goes behind all that are due by now.
      lower_to(alarm.due_, std::max(alarm.ring(time), time + 1));
      file(alarm);
    } else {
      parker_.wait(wheel_.next_work(), [this] { return unread_.load() != 0 || stopping_.load(); });
    }
  }
}

void Timekeeper::stop() noexcept {
  stopping_.store(true);
  parker_.notify_all();
}

}  // namespace bulkhead::detail
