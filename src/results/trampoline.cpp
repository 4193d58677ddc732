#include "results/trampoline.hpp"

namespace bulkhead::detail {
namespace {

struct Trampoline {
  int depth = 0;
  Continuation* first = nullptr;
  Continuation* last = nullptr;
};

constinit thread_local Trampoline trampoline;
constexpr int deepest_nesting = 8;

}  // namespace

bool would_postpone() noexcept { return trampoline.depth == deepest_nesting; }

void resume_postponed() noexcept {
  while (Continuation* continuation = trampoline.first) {
    trampoline.first = continuation->next;
    continuation->resume(*continuation);
  }
}

void resume_here(Continuation& continuation) noexcept {
  if (would_postpone()) {
    continuation.next = nullptr;
    (trampoline.first != nullptr ? trampoline.last->next : trampoline.first) = &continuation;
    trampoline.last = &continuation;
    return;
  }
  ++trampoline.depth;
  continuation.resume(continuation);
  resume_postponed();
  --trampoline.depth;
}

}  // namespace bulkhead::detail
