#include "results/join.hpp"

#include "results/promise.hpp"

#include <cassert>

namespace bulkhead::detail {
namespace {

const JoinOps& join_ops(FutureState& state) noexcept {
  return static_cast<const JoinOps&>(*state.ops);
}

// Passes the parts that are ready.
JoinPart advance(Join& join) noexcept {
  for (; join.unready > 0; --join.unready) {
    const JoinPart part = join_ops(*join.state).part_of(*join.state, join.unready - 1);
    if (part.state != nullptr && has_inherited_executors) [[unlikely]] {
      close_if_inherited(*part.state, part.origin);
    }
    if (part.state != nullptr && !is_ready(*part.state)) {
      return part;
    }
  }
  return {};
}

// False if all parts are ready. Otherwise another thread may have freed the join on return.
bool attach_to_next_part(Join& join) noexcept {
  while (FutureState* part = advance(join).state) {
    if (attach(*part, join)) {
      return true;
    }
  }
  return false;
}

void on_part_ready(Continuation& base) noexcept {
  auto& join = static_cast<Join&>(base);
  FutureState& state = *join.state;
  if (!attach_to_next_part(join) && announce(state, true)) {
    follow_up(state);
  }
}

}  // namespace

void start_join(FutureState& state, std::size_t parts) noexcept {
  join_ops(state).join_of(state) = {{&on_part_ready}, &state, parts};
  state.phase = phase::joined | phase::task_left;
}

JoinPart unready_part(FutureState& join) noexcept {
  assert((phase::of(join).load() & (phase::joined | phase::attached)) == phase::joined);
  const JoinPart part = advance(join_ops(join).join_of(join));
  if (part.state == nullptr) {
    phase::of(join).fetch_or(phase::ready);
  }
  return part;
}

bool attach_to_join(FutureState& join) noexcept {
  assert(phase::of(join).load() == (phase::joined | phase::task_left));
  phase::of(join).fetch_or(phase::attached);
  phase::of(join).fetch_and(~phase::task_left);
  if (attach_to_next_part(join_ops(join).join_of(join))) {
    return true;
  }
  phase::of(join).fetch_or(phase::ready | phase::task_left);
  return false;
}

}  // namespace bulkhead::detail
