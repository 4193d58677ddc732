#pragma once

#include "contenders/contender.hpp"

#include <memory>
#include <string>
#include <vector>

// The pools that take turns among keys, for the rows that compare a fair lane with them.
namespace perf {

class KeyedPool {
 public:
  KeyedPool() = default;
  KeyedPool(const KeyedPool&) = delete;
  KeyedPool& operator=(const KeyedPool&) = delete;
  virtual ~KeyedPool() = default;

  /// From one thread. The burst's tasks go to its keys in turn, which may be any number.
  virtual void submit(const Burst& burst) = 0;
};

struct KeyedContender {
  std::string name;
  std::unique_ptr<KeyedPool> (*start)(int workers, int capacity);
};

/// A fair lane, a map of Asio strands, and a round-robin pool behind a mutex.
std::vector<KeyedContender> keyed_contenders();

}  // namespace perf
