#pragma once

namespace tbb {

struct task_arena {  // NOLINT(readability-identifier-naming)
  task_arena(int /*slots*/, int /*reserved*/) {}

  template <class Body>
  void execute(const Body& body) {
    body();
  }
};

}  // namespace tbb
