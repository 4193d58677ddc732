// Permits limit calls that are already asynchronous: here, to two at a time.

#include <bulkhead/bulkhead.hpp>

#include <deque>
#include <iostream>
#include <utility>

int main() {
  const bulkhead::Executor executor({.lanes = {{.name = "upstream", .max_concurrency = 2}}});
  const bulkhead::Lane upstream = executor.lane("upstream");

  // Stands for an HTTP client: each call in flight keeps its permit.
  std::deque<bulkhead::Permit> in_flight;
  for (int call = 1; call <= 3; ++call) {
    upstream.acquire().on_done([&in_flight, call](bulkhead::Future<bulkhead::Permit> granted) {
      in_flight.push_back(granted.get());
      std::cout << "call " << call << " starts\n";
    });
  }

  std::cout << "waiting: " << upstream.pending() << '\n';
  in_flight.front().release();  // A reply came. The third callback runs here, on this thread.
}
