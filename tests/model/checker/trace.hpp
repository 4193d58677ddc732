#pragma once

#include "checker/checker.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <string_view>

namespace bulkhead::model {

inline std::string_view file_name(const Site& site) {
  const std::string_view path = site.file;
  return path.substr(path.rfind('/') + 1);
}

inline std::string_view function_name(const Site& site) {
  const std::string_view name = site.function;
  return name.substr(0, name.find('<'));
}

/// The last steps of an execution, to print if it fails.
class Trace {
 public:
  struct Step {
    int thread = 0;
    const char* operation = "";
    const void* address = nullptr;
    Word value = 0;
    Site site = Site();
  };

  void clear() { count_ = 0; }
  void add(const Step& step) { steps_[count_++ % steps_.size()] = step; }

  void print() const {
    for (std::size_t at = count_ - std::min(count_, steps_.size()); at < count_; ++at) {
      const Step& step = steps_[at % steps_.size()];
      std::printf("thread %d  %-10s %14p = %lx %lx  %s:%d\n", step.thread, step.operation,
                  step.address, static_cast<std::uint64_t>(step.value),
                  static_cast<std::uint64_t>(step.value >> 64), file_name(step.site).data(),
                  step.site.line);
    }
  }

 private:
  std::array<Step, 1024> steps_;
  std::size_t count_ = 0;
};

}  // namespace bulkhead::model
