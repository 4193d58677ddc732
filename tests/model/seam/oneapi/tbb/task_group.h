#pragma once

#include "actor.hpp"

#include <memory>

// All that the library asks of a group: `wait` returns once its one deferred task has ended.
namespace tbb {

struct Raise {
  void operator()(bulkhead::model::Signal* signal) const noexcept { signal->raise(); }
};

using task_handle = std::unique_ptr<bulkhead::model::Signal, Raise>;

class task_group {  // NOLINT(readability-identifier-naming)
 public:
  template <class Body>
  task_handle defer(Body /*never_run*/) {
    return task_handle(&destroyed_);
  }
  static void run(task_handle /*ends_at_once*/) {}
  void wait() { destroyed_.wait(); }

 private:
  bulkhead::model::Signal destroyed_;
};

}  // namespace tbb
