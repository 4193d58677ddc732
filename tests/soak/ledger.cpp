#include "ledger.hpp"

#include <cstdio>
#include <cstdlib>

#include "support/waiting.hpp"

namespace bulkhead::soak {

void fail(const std::string& what) {
  std::fflush(stdout);
  std::fprintf(stderr, "soak: %s\n", what.c_str());
  std::_Exit(1);
}

void Ledger::collect_all() {
  for (Ticket::Line& line : lines_) {
    collect(line);
    line = Ticket::blank;
  }
}

std::uint64_t Ledger::wait_for_close(const Ticket::Line& line) {
  if (!test::eventually([&] { return line % Ticket::stages != Ticket::open; })) {
    fail("lost or hung: task " + std::to_string(line / Ticket::stages) + " never ended");
  }
  return line % Ticket::stages;
}

}  // namespace bulkhead::soak
