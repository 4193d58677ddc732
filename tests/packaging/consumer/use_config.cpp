#include <bulkhead/bulkhead.hpp>
#include <bulkhead/config.hpp>

#include "expect.hpp"

int main() {
  const bulkhead::Executor executor(bulkhead::parse_options("partitions = 3"));
  expect(executor.partitions() == 3, "options are read");

  bool refused = false;
  try {
    static_cast<void>(bulkhead::parse_options("partitions = 0"));
  } catch (const bulkhead::ConfigError& error) {
    refused = error.field() == "partitions";
  }
  expect(refused, "an error keeps its type across the libraries");
}
