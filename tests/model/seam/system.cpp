// Stands in for the parts of the library that only talk to Linux or oneTBB.

#include "checker/checker.hpp"
#include "memory/pages.hpp"
#include "parallel/arena_pool.hpp"
#include "platform/fork_guard.hpp"
#include "platform/scheduling.hpp"
#include "platform/stderr.hpp"

#include <bulkhead/options.hpp>

#include <pthread.h>

#include <chrono>
#include <cstdlib>

namespace bulkhead {

// Enough that two workers may spin at once.
int available_cpus() { return 8; }

namespace detail {

void* map_pages(std::size_t bytes) noexcept { return model::allocate(bytes); }

bool set_slice(Nanos /*slice*/) noexcept { return true; }
Nanos thread_cpu_time() noexcept { return 0; }
void enter_idle_class(const std::string& /*lane*/) {}
void set_affinity(std::span<const int> /*cpus*/, const std::string& /*lane*/) {}
bool try_write_stderr(std::string_view /*line*/) noexcept { return true; }
ForkGuard::ForkGuard() noexcept = default;
ForkGuard::~ForkGuard() {}  // NOLINT(modernize-use-equals-default): the real one is not trivial.

class TbbArena {};
ArenaPool::ArenaPool() = default;
ArenaPool::~ArenaPool() = default;
// NOLINTBEGIN(readability-convert-member-functions-to-static)
void ArenaPool::attach_thread() {}
TbbArena& ArenaPool::make(int /*slots*/) {
  static TbbArena only;
  return only;
}
void ArenaPool::start_tbb_threads() {}
void ArenaPool::clear() noexcept {}
// NOLINTEND(readability-convert-member-functions-to-static)
void execute_in(TbbArena& /*arena*/, const std::function<void()>& body) { body(); }

}  // namespace detail
}  // namespace bulkhead

extern "C" {
int __wrap_clock_gettime(clockid_t /*clock*/, timespec* time) {
  const auto parts = std::ldiv(bulkhead::model::read_clock(), bulkhead::detail::second);
  *time = {parts.quot, parts.rem};
  return 0;
}

// Each execution is a new process to the library, which would use up the real keys.
int __wrap_pthread_key_create(pthread_key_t* /*key*/, void (* /*at_exit*/)(void*)) { return 0; }
int __wrap_pthread_key_delete(pthread_key_t /*key*/) { return 0; }
int __wrap_pthread_setspecific(pthread_key_t /*key*/, const void* /*value*/) { return 0; }
}

std::chrono::steady_clock::time_point std::chrono::steady_clock::now() noexcept {
  return time_point(nanoseconds(bulkhead::model::read_clock()));
}
