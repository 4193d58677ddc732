// Any C++20 coroutine can await a future. It resumes on the thread that ended the task.

#include <bulkhead/bulkhead.hpp>

#include <coroutine>
#include <exception>
#include <iostream>

namespace {

/// The smallest coroutine type: it starts at once and nobody awaits it.
struct Detached {
  struct promise_type {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

Detached handle_order(bulkhead::Lane database, bulkhead::Lane payments) {
  const int price = co_await database.run([] { return 30; });
  std::cout << "price: " << price << '\n';
  // Named, because GCC 12 destroys the captures of a lambda inside a `co_await` twice.
  const auto charge = [price] { std::cout << "charged " << price << '\n'; };
  try {
    co_await payments.run(charge);
  } catch (const bulkhead::Error& error) {
    std::cout << error.lane() << " said " << to_string(error.reason()) << '\n';
  }
}

}  // namespace

int main() {
  bulkhead::Executor executor({.lanes = {{.name = "database"}, {.name = "payments"}}});
  executor.lane("payments").close();
  handle_order(executor.lane("database"), executor.lane("payments"));
  executor.drain();
}
