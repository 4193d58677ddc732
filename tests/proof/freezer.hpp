#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <latch>
#include <random>
#include <set>
#include <system_error>
#include <thread>
#include <vector>

namespace bulkhead::test {

/// Stops one thread again and again, wherever a timer's signal finds it. The thread sets that timer
/// as it thaws, so it runs for some microseconds in between, however loaded the machine is.
class Freezer {
 public:
  Freezer() {
    sem_init(&frozen_, 0, 0);
    sem_init(&thawed_, 0, 0);
    struct sigaction action {};
    action.sa_sigaction = &on_signal;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    sigaction(SIGUSR1, &action, nullptr);
  }
  Freezer(const Freezer&) = delete;
  Freezer& operator=(const Freezer&) = delete;
  /// Only once the thread has ended.
  ~Freezer() { timer_delete(timer_); }

  /// Makes the calling thread the one to freeze.
  void choose_this_thread() {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = SIGUSR1;
    event.sigev_value.sival_ptr = this;
    event._sigev_un._tid = gettid();
    if (timer_create(CLOCK_MONOTONIC, &event, &timer_) != 0) {
      throw std::system_error(errno, std::generic_category(), "timer_create");
    }
  }

  /// Starts the thread to freeze, which calls `body` until it is asked to stop.
  template <class Body>
  [[nodiscard]] std::jthread start_looping(Body body) {
    std::latch chosen(1);
    std::jthread thread([this, body, &chosen](const std::stop_token& stop) {
      choose_this_thread();
      chosen.count_down();
      while (!stop.stop_requested()) {
        body();
      }
    });
    chosen.wait();
    return thread;
  }

  /// Freezes the thread `times` times and calls `while_frozen`, until that says false. It must not
  /// allocate if the thread may be frozen inside the allocator.
  template <class WhileFrozen>
  [[nodiscard]] bool freeze(int times, WhileFrozen while_frozen) {
    set_timer(1);
    std::vector<std::uintptr_t> places(times);
    bool passed = true;
    for (int round = 0; passed && round < times; ++round) {
      wait(frozen_);
      places[round] = instruction_;
      passed = while_frozen(round);
      next_run_ = passed && round + 1 < times ? 1 + static_cast<long>(random_()) % longest_run : 0;
      sem_post(&thawed_);
    }
    places_.insert(places.begin(), places.end());
    return passed;
  }

  /// At how many different instructions it has been frozen.
  [[nodiscard]] int places() const { return static_cast<int>(places_.size()); }

 private:
  static constexpr long longest_run = 100'000;  // Nanoseconds.

  static void wait(sem_t& semaphore) {
    while (sem_wait(&semaphore) != 0) {
    }
  }

  static void on_signal(int /*signal*/, siginfo_t* info, void* context) {
    const int saved_errno = errno;
    auto& self = *static_cast<Freezer*>(info->si_value.sival_ptr);
    const auto& machine = static_cast<ucontext_t*>(context)->uc_mcontext;
#if defined(__x86_64__)
    self.instruction_ = machine.gregs[REG_RIP];
#else
    self.instruction_ = machine.pc;
#endif
    sem_post(&self.frozen_);
    wait(self.thawed_);
    self.set_timer(self.next_run_);
    errno = saved_errno;
  }

  // Zero sets none.
  void set_timer(long nanoseconds) const {
    const itimerspec once{.it_interval = {}, .it_value = {.tv_sec = 0, .tv_nsec = nanoseconds}};
    timer_settime(timer_, 0, &once, nullptr);
  }

  sem_t frozen_{};
  sem_t thawed_{};
  timer_t timer_{};
  std::atomic<long> next_run_ = 0;
  std::atomic<std::uintptr_t> instruction_ = 0;
  std::minstd_rand random_;
  std::set<std::uintptr_t> places_;
};

}  // namespace bulkhead::test
