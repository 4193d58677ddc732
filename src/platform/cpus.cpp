#include "platform/cpus.hpp"

#include "platform/fork_guard.hpp"

#include <bulkhead/options.hpp>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <locale>
#include <sstream>

namespace bulkhead {
namespace detail {
namespace {

bool lists_cpu(const std::string& controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

// Lines of /proc/self/cgroup are "id:controllers:path". Version 2 lists no controllers.
std::optional<std::string> own_group(const std::string& root, bool version_2) {
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    if (version_2 ? controllers.empty() : lists_cpu(controllers)) {
      return path;
    }
  }
  return std::nullopt;
}

// The host's global locale may take a space for a thousands separator.
std::ifstream open_numbers(const std::string& path) {
  std::ifstream file;
  file.imbue(std::locale::classic());
  file.open(path);
  return file;
}

// No quota reads as "max" in version 2 and as -1 in version 1.
std::optional<double> quota_in(const std::string& folder, bool version_2) {
  double quota = 0;
  double period = 0;
  if (version_2) {
    open_numbers(folder + "/cpu.max") >> quota >> period;
  } else {
    open_numbers(folder + "/cpu.cfs_quota_us") >> quota;
    open_numbers(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

struct Mount {
  std::string subtree;  // In a container, the part of the hierarchy that is mounted.
  std::string point;
  std::string type;
  std::string options;
};

Mount parse_mount(const std::string& line) {
  Mount mount;
  std::istringstream fields(line);
  std::string skipped;
  fields >> skipped >> skipped >> skipped >> mount.subtree >> mount.point;
  while (fields >> skipped && skipped != "-") {
  }
  fields >> mount.type >> skipped >> mount.options;
  return mount;
}

}  // namespace

std::optional<double> cgroup_quota(const std::string& root) {
  std::optional<double> tightest;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    const Mount mount = parse_mount(line);
    const bool version_2 = mount.type == "cgroup2";
    if (!version_2 && (mount.type != "cgroup" || !lists_cpu(mount.options))) {
      continue;
    }
    std::string group = own_group(root, version_2).value_or("");
    if (mount.subtree != "/") {
      group = group.starts_with(mount.subtree) ? group.substr(mount.subtree.size()) : "";
    }
    const std::string top = root + mount.point;
    for (;; group.erase(group.rfind('/'))) {
      if (const auto quota = quota_in(top + group, version_2)) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
      if (group.find('/') == std::string::npos) {
        break;
      }
    }
  }
  return tightest;
}

}  // namespace detail

int available_cpus() {
  const detail::ForkGuard guard;  // Making a stream may take the lock of the global locale.
  const double allowed = detail::CpuSet::of_this_thread().count();
  const double quota = std::ceil(detail::cgroup_quota("").value_or(allowed));
  return std::max(1, static_cast<int>(std::min(allowed, quota)));
}

}  // namespace bulkhead
