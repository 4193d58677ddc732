#include "executor/registry.hpp"

#include "executor/core.hpp"
#include "results/promise.hpp"

#include <pthread.h>

#include <map>
#include <mutex>
#include <set>
#include <unordered_set>
#include <utility>

namespace bulkhead::detail {

constinit bool has_inherited_executors = false;

namespace {

struct Registry {
  std::unordered_set<std::string> lane_names;
  std::map<std::string, std::weak_ptr<Core>> by_name;
  std::set<const Runtime*> own;  // Until they are freed, which may be long after shutdown.
  std::set<const Runtime*>
      inherited;  // Only the fork handler writes it, while there is one thread.
};

constinit std::mutex registry_mutex;
// Made under the mutex. A function's static has a guard, which a child could inherit held.
constinit Registry* registry = nullptr;

Registry& made_registry() {
  if (registry == nullptr) {
    registry = new Registry;
  }
  return *registry;
}

void inherit_executors() noexcept {
  if (registry != nullptr) {
    for (const auto& [name, entry] : registry->by_name) {
      if (const std::shared_ptr<Core> core = entry.lock()) {
        for (const auto& lane : core->lanes()) {
          lane->queue().seal_after_fork();
        }
      }
    }
    registry->by_name.clear();
    registry->inherited.merge(registry->own);
    has_inherited_executors = !registry->inherited.empty();
  }
  registry_mutex.unlock();
}

[[gnu::constructor]] void install_registry_fork_handlers() noexcept {
  pthread_atfork([] { registry_mutex.lock(); }, [] { registry_mutex.unlock(); },
                 &inherit_executors);
}

}  // namespace

const std::string* lasting_name(const std::string& name) {
  const std::lock_guard lock(registry_mutex);
  return &*made_registry().lane_names.insert(name).first;
}

Registration::Registration(const std::string& wanted) {
  const std::string stem = wanted.empty() ? "bulkhead" : wanted;
  const std::lock_guard lock(registry_mutex);
  // The lowest free suffix, so that executors that come and go reuse their series.
  name_ = stem;
  for (int suffix = 2; !made_registry().by_name.try_emplace(name_).second; ++suffix) {
    name_ = stem + "-" + std::to_string(suffix);
  }
}

void Registration::forget() noexcept {
  const std::lock_guard lock(registry_mutex);
  registry->own.erase(executor_);
}

void Registration::list(const std::shared_ptr<Core>& core) {
  const std::lock_guard lock(registry_mutex);
  executor_ = *registry->own.insert(core.get()).first;
  registry->by_name.at(name_) = core;
}

void Registration::leave() noexcept {
  const std::lock_guard lock(registry_mutex);
  if (std::exchange(holds_name_, false)) {
    registry->by_name.erase(name_);
  }
}

std::vector<std::shared_ptr<Core>> listed_executors() {
  std::vector<std::shared_ptr<Core>> cores;
  const std::lock_guard lock(registry_mutex);
  cores.reserve(made_registry().by_name.size());
  for (const auto& [name, entry] : registry->by_name) {
    if (std::shared_ptr<Core> core = entry.lock()) {
      cores.push_back(std::move(core));
    }
  }
  return cores;
}

ErrorSink::Owner find_error_sink(Origin origin) noexcept {
  const std::lock_guard lock(registry_mutex);
  if (registry != nullptr && registry->own.contains(origin.executor)) {
    for (const auto& lane : static_cast<const Core*>(origin.executor)->lanes()) {
      if (lane.get() == origin.lane) {
        return ErrorSink::Owner(lane->errors().share());
      }
    }
  }
  return nullptr;
}

bool is_among_inherited(const Runtime* executor) noexcept {
  return registry->inherited.contains(executor);
}

void throw_if_inherited(const Core& core) {
  if (is_inherited(&core)) {
    throw Error(Reason::closed, "",
                "bulkhead: closed: executor '" + core.name() +
                    "' was inherited through fork, without its threads");
  }
}

void close_if_inherited(FutureState& state, Origin origin) noexcept {
  if (is_inherited(origin.executor) && !is_join(state) && !is_ready(state)) {
    set_failure(state, Reason::closed, nullptr, origin.lane->errors());
    // The task goes on in the parent, so `on_error` is not told.
    phase::of(state).fetch_or(phase::ready | phase::reported);
  }
}

}  // namespace bulkhead::detail
