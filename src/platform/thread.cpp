#include "platform/thread.hpp"

#include "platform/fork_guard.hpp"

#include <algorithm>
#include <memory>
#include <string>
#include <system_error>
#include <utility>

namespace bulkhead::detail {
namespace {

struct Launch {
  std::string name;
  std::function<void()> body;
  SignalMask mask;
};

// Keeps the last `from_end` bytes too, because numbered names differ there.
std::string shorten(std::string_view text, std::size_t room, std::size_t from_end) {
  if (text.size() <= room) {
    return std::string(text);
  }
  return std::string(text.substr(0, room - from_end)).append(text.substr(text.size() - from_end));
}

std::string thread_name(std::string_view owner, std::string_view job) {
  constexpr std::size_t room = 14;  // Linux keeps 15 bytes, and one is the slash.
  constexpr std::size_t least_for_owner = 3;
  const std::string tail = shorten(job, room - std::min(owner.size(), least_for_owner), 3);
  std::string name = shorten(owner, room - tail.size(), 0) + "/" + tail;
  std::ranges::replace_if(
      name, [](unsigned char c) { return c < ' ' || c > '~'; }, '_');
  return name;
}

void* enter(void* argument) {
  const std::unique_ptr<Launch> launch(static_cast<Launch*>(argument));
  pthread_setname_np(pthread_self(), launch->name.c_str());
  launch->mask.apply();
  launch->body();
  ForkGuard::hold_until_thread_exit();
  return nullptr;
}

}  // namespace

std::size_t default_stack_size() noexcept {
  pthread_attr_t attributes;
  std::size_t size = 0;
  pthread_attr_init(&attributes);
  pthread_attr_getstacksize(&attributes, &size);
  pthread_attr_destroy(&attributes);
  return size;
}

Thread::Thread(std::string_view owner, std::string_view job, std::optional<std::size_t> stack_size,
               std::function<void()> body, const SignalMask& mask) {
  auto launch = std::make_unique<Launch>(Launch{thread_name(owner, job), std::move(body), mask});
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  int error = stack_size ? pthread_attr_setstacksize(&attributes, *stack_size) : 0;
  if (error == 0) {
    const BlockedSignals blocked;  // So that it takes no signal before it has its own mask.
    error = pthread_create(&handle_, &attributes, &enter, launch.get());
  }
  pthread_attr_destroy(&attributes);
  if (error != 0) {
    const std::string stack = stack_size ? " with stack_size " + std::to_string(*stack_size) : "";
    throw std::system_error(
        error, std::generic_category(),
        "bulkhead: cannot start a thread for '" + std::string(job) + "'" + stack);
  }
  [[maybe_unused]] const Launch* owned_by_thread = launch.release();
}

Thread::~Thread() {
  if (pthread_equal(handle_, pthread_self()) != 0) {
    pthread_detach(handle_);
  } else {
    pthread_join(handle_, nullptr);
  }
}

}  // namespace bulkhead::detail
