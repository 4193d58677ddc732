#include "executor/registry.hpp"

#include <pthread.h>

#include <map>
#include <mutex>
#include <new>
#include <unordered_set>
#include <utility>

namespace bulkhead::detail {
namespace {

struct Registry {
  std::mutex mutex;
  std::unordered_set<std::string> lane_names;
  std::map<std::string, std::weak_ptr<Core>> executors;
};

Registry& registry() {
  static Registry* const instance = [] {
    auto* made = new Registry;
    pthread_atfork([] { registry().mutex.lock(); }, [] { registry().mutex.unlock(); },
                   [] {
                     registry().executors.clear();  // Their threads did not come along.
                     registry().mutex.unlock();
                   });
    return made;
  }();
  return *instance;
}

}  // namespace

const std::string* lasting_name(const std::string& name) {
  const std::lock_guard lock(registry().mutex);
  return &*registry().lane_names.insert(name).first;
}

Registration::Registration(const std::string& wanted) {
  const std::string stem = wanted.empty() ? "bulkhead" : wanted;
  const std::lock_guard lock(registry().mutex);
  // The lowest free suffix, so that executors that come and go reuse their series.
  name_ = stem;
  for (int suffix = 2; !registry().executors.try_emplace(name_).second; ++suffix) {
    name_ = stem + "-" + std::to_string(suffix);
  }
}

void Registration::list(const std::shared_ptr<Core>& core) noexcept {
  const std::lock_guard lock(registry().mutex);
  registry().executors.find(name_)->second = core;
}

void Registration::leave() noexcept {
  const std::lock_guard lock(registry().mutex);
  if (std::exchange(registered_, false)) {
    registry().executors.erase(name_);
  }
}

std::vector<std::shared_ptr<Core>> listed_executors() {
  std::vector<std::shared_ptr<Core>> cores;
  const std::lock_guard lock(registry().mutex);
  cores.reserve(registry().executors.size());
  for (const auto& [name, entry] : registry().executors) {
    if (std::shared_ptr<Core> core = entry.lock()) {
      cores.push_back(std::move(core));
    }
  }
  return cores;
}

}  // namespace bulkhead::detail
