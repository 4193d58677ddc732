#include "lane/aftermath.hpp"

#include "lane/endings.hpp"
#include "results/promise.hpp"

namespace bulkhead::detail {
namespace {

// A permit's callback usually releases it, which grants the next. So that a chain of them does not
// recurse, the outermost one on a thread runs them all.
constinit thread_local TaskList* grants_in_progress = nullptr;

void finish_grant_in_turn(Watched& watched) noexcept {
  if (grants_in_progress != nullptr) {
    grants_in_progress->push(watched);
    return;
  }
  TaskList grants;
  grants.push(watched);
  grants_in_progress = &grants;
  finish_deferred_grants();
  grants_in_progress = nullptr;
}

// Whether a thread could be waiting for it, as opposed to a callback or `on_error`.
bool may_be_awaited(Task& entry) noexcept {
  const Watched* watched = Watched::from(&entry);
  if (watched != nullptr && watched->announced) {
    return false;
  }
  FutureState* state = future_of(watched != nullptr ? *watched->task : entry);
  return state != nullptr && !has_follow_up(phase::of(*state).load());
}

}  // namespace

void finish_deferred_grants() noexcept {
  while (grants_in_progress != nullptr && !grants_in_progress->empty()) {
    finish(*Watched::from(grants_in_progress->pop()));
  }
}

void Aftermath::finish_awaited() noexcept {
  Task* previous = nullptr;
  while (Task* task = previous != nullptr ? previous->next : ended_.front()) {
    if (may_be_awaited(*task)) {
      finish_one(ended_.remove_after(previous));
    } else {
      previous = task;
    }
  }
}

void Aftermath::finish_all() noexcept {
  finish_awaited();
  while (Task* task = ended_.pop()) {
    finish_one(*task);
  }
}

void Aftermath::finish_one(Task& task) noexcept {
  Watched* watched = Watched::from(&task);
  if (watched == nullptr) {
    finish_plain(lane_, task, plain_reason_);
  } else if (watched->is_permit && watched->reason == Reason::none) {
    finish_grant_in_turn(*watched);
  } else {
    finish(*watched);
  }
}

}  // namespace bulkhead::detail
