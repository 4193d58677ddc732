#include "platform/cpus.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <locale>
#include <string>

namespace bulkhead::detail {
namespace {

// A made-up /proc and /sys in a temporary folder.
class CgroupQuota : public testing::Test {
 protected:
  ~CgroupQuota() override { std::filesystem::remove_all(root_); }

  void append(const std::string& path, const std::string& line) const {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path, std::ios::app) << line << '\n';
  }
  void join(const std::string& line) const { append("/proc/self/cgroup", line); }
  void mount(const std::string& subtree, const std::string& point, const std::string& kind) const {
    append("/proc/self/mountinfo",
           "31 24 0:27 " + subtree + " " + point + " rw shared:9 - " + kind);
  }
  void mount_version_2(const std::string& subtree = "/") const {
    mount("/", "/", "ext4 /dev/vda1 rw");
    mount(subtree, "/sys/fs/cgroup", "cgroup2 cgroup2 rw,nsdelegate");
  }
  void limit_version_2(const std::string& group, const std::string& text) const {
    append("/sys/fs/cgroup" + group + "/cpu.max", text);
  }
  void limit_version_1(const std::string& folder, int quota) const {
    append(folder + "/cpu.cfs_quota_us", std::to_string(quota));
    append(folder + "/cpu.cfs_period_us", "100000");
  }

  [[nodiscard]] std::optional<double> quota() const { return cgroup_quota(root_); }

 private:
  std::string root_ = testing::TempDir() + "bulkhead-cgroups-" + std::to_string(getpid());
};

TEST_F(CgroupQuota, IsAbsentWithNoCgroupsOrNoLimit) {
  EXPECT_EQ(quota(), std::nullopt);
  mount_version_2();
  join("0::/app");
  limit_version_2("/app", "max 100000");
  EXPECT_EQ(quota(), std::nullopt);
}

TEST_F(CgroupQuota, IsTheTightestOfNestedGroupsAndIgnoresSiblings) {
  mount_version_2();
  join("0::/pods/web:1/main");
  limit_version_2("/pods", "800000 100000");
  limit_version_2("/pods/web:1", "75000 50000");
  limit_version_2("/pods/web:1/main", "400000 100000");
  limit_version_2("/pods/batch", "10000 100000");
  EXPECT_EQ(quota(), 1.5);
}

TEST_F(CgroupQuota, IsAtTheRootInAContainerWithItsOwnNamespace) {
  mount_version_2();
  join("0::/");
  limit_version_2("", "50000 100000");
  EXPECT_EQ(quota(), 0.5);
}

TEST_F(CgroupQuota, IsBelowTheMountedSubtreeInAContainerWithout) {
  mount_version_2("/docker/f00d");
  join("0::/docker/f00d/app");
  limit_version_2("", "400000 100000");
  limit_version_2("/app", "300000 100000");
  EXPECT_EQ(quota(), 3.0);
}

TEST_F(CgroupQuota, ComesFromTheCpuControllerInVersion1) {
  mount("/", "/sys/fs/cgroup/unified", "cgroup2 cgroup2 rw");
  mount("/", "/sys/fs/cgroup/cpuset", "cgroup cgroup rw,cpuset");
  mount("/", "/sys/fs/cgroup/cpu,cpuacct", "cgroup cgroup rw,cpu,cpuacct");
  join("5:cpuset:/elsewhere\n4:cpu,cpuacct:/slice/app\n0::/slice/app");
  limit_version_1("/sys/fs/cgroup/cpuset/slice/app", 10'000);
  limit_version_1("/sys/fs/cgroup/cpu,cpuacct/elsewhere", 10'000);
  limit_version_1("/sys/fs/cgroup/cpu,cpuacct/slice/app", -1);
  EXPECT_EQ(quota(), std::nullopt);
  limit_version_1("/sys/fs/cgroup/cpu,cpuacct/slice", 250'000);
  EXPECT_EQ(quota(), 2.5);
}

TEST_F(CgroupQuota, IsAtTheMountPointInAVersion1Container) {
  mount("/docker/f00d", "/sys/fs/cgroup/cpu", "cgroup cgroup rw,cpu");
  join("3:cpu:/docker/f00d");
  limit_version_1("/sys/fs/cgroup/cpu", 200'000);
  EXPECT_EQ(quota(), 2.0);
}

TEST_F(CgroupQuota, IsReadUnderALocaleThatGroupsDigitsWithSpaces) {
  struct French : std::numpunct<char> {
    [[nodiscard]] char do_decimal_point() const override { return ','; }
    [[nodiscard]] char do_thousands_sep() const override { return ' '; }
    [[nodiscard]] std::string do_grouping() const override { return "\3"; }
  };
  mount_version_2();
  join("0::/");
  limit_version_2("", "150000 100000");
  const std::locale before = std::locale::global({std::locale::classic(), new French});
  EXPECT_EQ(quota(), 1.5);
  std::locale::global(before);
}

TEST_F(CgroupQuota, IgnoresFilesThatMakeNoSense) {
  append("/proc/self/mountinfo", "not a mount");
  mount_version_2();
  join("0::/a/b");
  limit_version_2("/a/b", "100000 0");
  limit_version_2("/a", "");
  EXPECT_EQ(quota(), std::nullopt);
}

}  // namespace
}  // namespace bulkhead::detail
