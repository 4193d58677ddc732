#pragma once

#include <bulkhead/detail/future_state.hpp>

#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

// What the whole process knows of its executors. It is never destroyed, so static executors are
// safe.
//
// FORK. A child process inherits executors whose threads are gone and whose locks may be held. The
// fork handler seals their lanes, so submissions are refused with no check of their own. Any other
// call that could wait or take a lock asks `is_inherited` first. Such an executor is never freed.
namespace bulkhead::detail {

class Core;

/// A copy of `name` that lives as long as the process. Equal names share one.
const std::string* lasting_name(const std::string& name);

/// Holds an executor's unique name, and lists the executor once it is built.
class Registration {
 public:
  /// An empty name is generated, and one that is taken gets a suffix.
  explicit Registration(const std::string& wanted);
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration();

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  /// Throws `std::bad_alloc`.
  void list(const std::shared_ptr<Core>& core);
  /// Frees the name, once the executor's lanes are sealed. Repeatable.
  void leave() noexcept;

 private:
  std::string name_;
  // Under the registry's lock.
  bool holds_name_ = true;
  const Host* executor_ = nullptr;
};

/// This process's own executors that have not shut down.
std::vector<std::shared_ptr<Core>> listed_executors();

[[gnu::cold]] bool is_among_inherited(const Host* executor) noexcept;

/// Whether a parent process made the executor. It takes no lock, and `executor` may dangle.
inline bool is_inherited(const Host* executor) noexcept {
  return has_inherited_executors && is_among_inherited(executor);
}

/// Throws `Error` with `Reason::closed`.
void throw_if_inherited(const Core& core);

/// For a worker whose user code has returned. If that code forked and this is the child, the
/// process exits with status 0, as it does when its only `std::thread` returns.
inline void exit_if_inherited(const Host& executor) noexcept {
  if (is_inherited(&executor)) [[unlikely]] {
    std::exit(0);  // NOLINT(concurrency-mt-unsafe): the other threads stayed in the parent.
  }
}

}  // namespace bulkhead::detail
