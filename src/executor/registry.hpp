#pragma once

#include <memory>
#include <string>
#include <vector>

// What the whole process knows of its executors. It is never destroyed, so static executors are
// safe, and a child process starts with no executors.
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
  void list(const std::shared_ptr<Core>& core) noexcept;
  /// Frees the name. Repeatable.
  void leave() noexcept;

 private:
  std::string name_;
  bool registered_ = true;  // Under the registry's lock.
};

std::vector<std::shared_ptr<Core>> listed_executors();

}  // namespace bulkhead::detail
