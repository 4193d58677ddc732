#include "executor/core.hpp"
#include "executor/registry.hpp"
#include "lane/current_task.hpp"

#include <bulkhead/detail/io_support.hpp>

namespace bulkhead::detail {

IoLoop& io_loop_of(LaneState& lane, IoLoop::Factory make) {
  Core& core = Core::of(lane.runtime());
  throw_if_inherited(core);
  return core.io_loops().find_or_start(make, core.name(), !core.clock().is_manual());
}

std::shared_ptr<LaneState> share_state(const Lane& lane) noexcept {
  LaneState* state = Access::state_of(lane);
  return {state->share(), state};
}

Lane handle_of(LaneState& lane) noexcept { return Access::make<Lane>(lane); }

bool holds_slot_of(const LaneState& lane) noexcept {
  const Worker* worker = CurrentTask::worker();
  return CurrentTask::lane() == &lane && worker != nullptr && worker->slots() > 0;
}

void begin_tracked_work(LaneState& lane) noexcept { lane.quiescence().begin_work(); }

void end_tracked_work(LaneState& lane) noexcept { lane.quiescence().end_work(); }

}  // namespace bulkhead::detail
