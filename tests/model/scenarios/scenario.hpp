#pragma once

#include "actor.hpp"

#include <map>
#include <string>

// What scenarios are written with. The checker runs one thread at a time, so an ordinary variable
// is a witness: it sees the real order of events, and adds no ordering of its own.
namespace bulkhead::model {

using Scenarios = std::map<std::string, void (*)()>;

inline Scenarios& scenarios() {
  static Scenarios all;
  return all;
}

/// Defines a scenario. CMakeLists.txt says how far it is explored.
#define SCENARIO(name)                                                      \
  void name();                                                              \
  const bool name##_is_listed = scenarios().emplace(#name, &(name)).second; \
  void name()

/// A user's non-atomic variable. An access that is not ordered after the last write is a fault.
class Data {
 public:
  [[nodiscard]] int read(const Site& site = Site()) const {
    access(value_.cell(site), false, site);
    return value_.initial;
  }
  void add(int amount = 1, const Site& site = Site()) {
    access(value_.cell(site), true, site);
    value_.initial += amount;
  }

 private:
  detail::Owned<int> value_;
};

/// Gives other threads a chance to run.
inline void linger() { detail::Atomic<int>().store(0, detail::relaxed); }

}  // namespace bulkhead::model
