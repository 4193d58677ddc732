// A callback gets the result, or the refusal, without blocking the thread that submits.

#include <bulkhead/bulkhead.hpp>

#include <iostream>

int main() {
  bulkhead::Executor executor({.lanes = {{.name = "reports", .queue_capacity = 1}}});
  const bulkhead::Lane reports = executor.lane("reports");

  const auto print = [](bulkhead::Future<int> done) {
    try {
      const int rows = done.get();
      std::cout << "rows: " << rows << '\n';
    } catch (const bulkhead::Error& error) {
      std::cout << error.lane() << " said " << to_string(error.reason()) << '\n';
    }
  };

  reports.pause();  // So that the first task waits, and the second finds the queue full.
  reports.run([] { return 42; }).on_done(print);  // Called later, on the worker.
  reports.run([] { return 43; }).on_done(print);  // Called at once, on this thread.
  reports.resume();
  executor.drain();  // It waits for callbacks too.
}
