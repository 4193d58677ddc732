#pragma once

#include <sched.h>

#include <array>
#include <optional>
#include <string>

namespace bulkhead::detail {

/// An affinity mask for as many CPUs as Linux can be built for.
class CpuSet {
 public:
  static constexpr int capacity = 8192;

  static CpuSet of_this_thread() noexcept {
    CpuSet set;
    sched_getaffinity(0, sizeof(Bits), set.bits_.data());
    return set;
  }
  [[nodiscard]] bool apply() const noexcept {
    return sched_setaffinity(0, sizeof(Bits), bits_.data()) == 0;
  }

  void add(int cpu) noexcept { CPU_SET_S(cpu, sizeof(Bits), bits_.data()); }
  [[nodiscard]] bool contains(int cpu) const noexcept {
    return CPU_ISSET_S(cpu, sizeof(Bits), bits_.data());
  }
  [[nodiscard]] int count() const noexcept { return CPU_COUNT_S(sizeof(Bits), bits_.data()); }

 private:
  using Bits = std::array<cpu_set_t, capacity / CPU_SETSIZE>;
  Bits bits_{};
};

/// The tightest CPU quota, in CPUs, of this process's cgroups and their ancestors. `root` is put
/// before every path.
std::optional<double> cgroup_quota(const std::string& root);

}  // namespace bulkhead::detail
