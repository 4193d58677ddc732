#include "platform/fork_guard.hpp"

#include <pthread.h>

#include <ctime>
#include <optional>

namespace bulkhead::detail {
namespace {

// Guards are its readers. It prefers readers, so they may nest.
constinit pthread_rwlock_t fork_lock = PTHREAD_RWLOCK_INITIALIZER;
constinit thread_local bool holds_fork_lock = false;
constinit std::optional<pthread_key_t> guard_key;

void before_fork() noexcept {
  timespec limit{};
  clock_gettime(CLOCK_REALTIME, &limit);
  ++limit.tv_sec;
  holds_fork_lock = pthread_rwlock_timedwrlock(&fork_lock, &limit) == 0;
}

void after_fork_in_parent() noexcept {
  if (holds_fork_lock) {
    pthread_rwlock_unlock(&fork_lock);
  }
}

// Unlocking satisfies ThreadSanitizer, but not glibc, whose lock knows its writer by a thread id
// that has changed.
void after_fork_in_child() noexcept {
  after_fork_in_parent();
  pthread_rwlock_init(&fork_lock, nullptr);
}

// Keys are destroyed in rounds. This asks for a second round, which comes after oneTBB's keys.
void release_in_second_round(void* value) noexcept {
  if (value == &fork_lock && guard_key) {
    pthread_setspecific(*guard_key, &guard_key);
  } else {
    pthread_rwlock_unlock(&fork_lock);
  }
}

[[gnu::constructor]] void install_fork_guard() noexcept {
  pthread_atfork(&before_fork, &after_fork_in_parent, &after_fork_in_child);
}

std::optional<pthread_key_t> made_guard_key() noexcept {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    if (pthread_key_t key = 0; pthread_key_create(&key, &release_in_second_round) == 0) {
      guard_key = key;
    }
  });
  return guard_key;
}

}  // namespace

ForkGuard::ForkGuard() noexcept { pthread_rwlock_rdlock(&fork_lock); }

ForkGuard::~ForkGuard() { pthread_rwlock_unlock(&fork_lock); }

void ForkGuard::hold_until_thread_exit() noexcept {
  if (const auto key = made_guard_key(); key && pthread_setspecific(*key, &fork_lock) == 0) {
    pthread_rwlock_rdlock(&fork_lock);
  }
}

}  // namespace bulkhead::detail
