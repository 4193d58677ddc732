#include "time/timer_wheel.hpp"

#include <gtest/gtest.h>

#include <array>
#include <climits>
#include <map>
#include <random>

namespace bulkhead::detail {
namespace {

constexpr Nanos wheel_tick = 1 << 14;

// A wheel beside a plain record of what is due when.
class ModelledWheel {
 public:
  ModelledWheel(unsigned seed, Nanos start) : random_(seed), time_(start) {}

  void step() {
    Timer& timer = timers_[random_() % timers_.size()];
    if (const auto choice = random_() % 8; choice < 4) {
      const Nanos due = choice == 0 ? time_ - any_length() : after(time_, any_length());
      wheel_.schedule(timer, due);
      due_[&timer] = due;
    } else if (choice == 4) {
      TimerWheel::cancel(timer);
      due_.erase(&timer);
    } else {
      time_ = choice == 5 && !due_.empty() ? std::max(time_, wheel_.next_work())
                                           : after(time_, any_length() / 16);
      pop(choice == 6 ? 2 : INT_MAX);
    }
    ASSERT_EQ(timer.scheduled(), due_.contains(&timer));
    for (const auto& [waiting, due] : due_) {
      ASSERT_LE(wheel_.next_work(), after(std::max(due, time_), wheel_tick))
          << "it would oversleep";
    }
  }

  int fired = 0;

 private:
  // As often microseconds as minutes.
  Nanos any_length() { return static_cast<Nanos>(random_() >> (24 + random_() % 32)); }

  void pop(int budget) {
    while (Timer* timer = wheel_.pop_due(time_, budget)) {
      ASSERT_TRUE(due_.contains(timer)) << "it fired twice, or after it was cancelled";
      ASSERT_LE(due_[timer], time_) << "it fired early";
      due_.erase(timer);
      ++fired;
    }
    if (budget > 0) {
      ASSERT_TRUE(time_ == never || wheel_.next_work() > time_) << "it would spin";
      for (const auto& [timer, due] : due_) {
        ASSERT_GT(due, time_ - wheel_tick) << "it is late";
      }
    }
  }

  std::mt19937_64 random_;
  Nanos time_;
  TimerWheel wheel_;
  std::array<Timer, 24> timers_;
  std::map<Timer*, Nanos> due_;
};

// From just below each carry of its digits, the last of which is the end of time.
TEST(TimerWheel, FiresEachTimerOnceNeitherEarlyNorATickLate) {
  for (unsigned bit = 18; bit <= 63; ++bit) {
    const auto carry = static_cast<Nanos>((std::uint64_t{1} << bit) - 1);
    ModelledWheel wheel(bit, carry - std::min(carry / 2, 600 * second));
    for (int step = 0; step < 500; ++step) {
      ASSERT_NO_FATAL_FAILURE(wheel.step()) << "seed " << bit << ", step " << step;
    }
    EXPECT_GT(wheel.fired, 20);
  }
}

TEST(TimerWheel, AsksForNoWakeUpBeforeAFewDistantTimersAreDue) {
  TimerWheel wheel;
  std::array<Timer, 3> timers;
  wheel.schedule(timers[0], 12'346 * wheel_tick);
  wheel.schedule(timers[1], 12'345 * wheel_tick);
  wheel.schedule(timers[2], 12'347 * wheel_tick);
  EXPECT_EQ(wheel.next_work(), 12'345 * wheel_tick);
}

TEST(TimerWheel, MovesATimerAtMostOnceForEachLevel) {
  TimerWheel wheel;
  Timer timer;
  wheel.schedule(timer, never / 3);
  int budget = 13;
  while (timer.scheduled() && budget > 0) {
    wheel.pop_due(wheel.next_work(), budget);
  }
  EXPECT_FALSE(timer.scheduled());
  EXPECT_EQ(wheel.next_work(), never);
}

}  // namespace
}  // namespace bulkhead::detail
