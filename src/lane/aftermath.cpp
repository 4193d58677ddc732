#include "lane/aftermath.hpp"

#include "lane/endings.hpp"
#include "results/promise.hpp"

namespace bulkhead::detail {
namespace {

// A permit's callback usually releases it, which grants the next. So that a chain of them does not
// recurse, the outermost one on a thread runs them all.
constinit thread_local TaskList* grants_in_progress = nullptr;

bool is_grant(Task& entry) noexcept {
  const Watched* watched = Watched::from(&entry);
  return watched != nullptr && watched->is_permit && watched->reason == Reason::none;
}

// Whether a thread could be waiting for it, as opposed to a callback or `on_error`.
bool may_be_awaited(Task& entry) noexcept {
  const Watched* watched = Watched::from(&entry);
  if (watched != nullptr && watched->announced) {
    return false;
  }
  FutureState* state = future_of(*users_task(entry));
  return state != nullptr && !has_follow_up(phase::of(*state).load());
}

}  // namespace

void finish_deferred_grants() noexcept {
  while (grants_in_progress != nullptr && !grants_in_progress->empty()) {
    finish(*Watched::from(grants_in_progress->pop()));
  }
}

DeferredGrants::DeferredGrants(Aftermath& aftermath) noexcept {
  if (grants_in_progress == nullptr) {
    grants_in_progress = &own_;
  }
  TaskList& ended = aftermath.ended();
  ended.for_each_match(
      is_grant, [&](Task* previous) { grants_in_progress->push(ended.remove_after(previous)); });
}

DeferredGrants::~DeferredGrants() {
  if (grants_in_progress == &own_) {
    finish_deferred_grants();
    grants_in_progress = nullptr;
  }
}

void Aftermath::finish_awaited() noexcept {
  ended_.for_each_match(may_be_awaited,
                        [&](Task* previous) { finish_one(ended_.remove_after(previous)); });
}

void Aftermath::finish_all() noexcept {
  const DeferredGrants grants(*this);
  finish_awaited();
  while (Task* task = ended_.pop()) {
    finish_one(*task);
  }
}

void Aftermath::finish_one(Task& task) noexcept {
  if (Watched* watched = Watched::from(&task)) {
    finish(*watched);
  } else {
    finish_plain(lane_, task, plain_reason_);
  }
}

}  // namespace bulkhead::detail
