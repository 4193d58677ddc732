#pragma once

#include "lane/inherited.hpp"
#include "results/error_sink.hpp"

#include <bulkhead/detail/future_state.hpp>

#include <memory>
#include <string>
#include <vector>

// What the whole process knows of its executors. It is never destroyed, so static executors are
// safe.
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
  ~Registration() { leave(); }

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  /// Throws `std::bad_alloc`.
  void list(const std::shared_ptr<Core>& core);
  /// Frees the name, once the executor's lanes are sealed. Repeatable.
  void leave() noexcept;
  /// Before the executor's lanes are freed.
  void forget() noexcept;

 private:
  std::string name_;
  // Under the registry's lock.
  bool holds_name_ = true;
  const Runtime* executor_ = nullptr;
};

/// This process's own executors that have not shut down.
std::vector<std::shared_ptr<Core>> listed_executors();

/// The error sink of a future's lane, or null if its executor has gone.
ErrorSink::Owner find_error_sink(Origin origin) noexcept;

/// Throws `Error` with `Reason::closed`.
void throw_if_inherited(const Core& core);

}  // namespace bulkhead::detail
