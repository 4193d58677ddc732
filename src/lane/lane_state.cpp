#include "lane/lane_state.hpp"

#include "lane/current_task.hpp"
#include "parallel/context_scope.hpp"

#include <exception>
#include <utility>

namespace bulkhead::detail {

LaneState::LaneState(Runtime& runtime, const LaneSpec& spec, LaneLimits limits,
                     std::shared_ptr<ErrorHandler> handler)
    : runtime_(runtime),
      spec_(spec),
      settings_(runtime.context_hook().capture || runtime.clock().is_manual()),
      errors_(new ErrorSink(std::move(handler), spec.name, static_cast<int>(limits.slots))),
      queue_(limits, static_cast<std::size_t>(spec.most_slots) + spec.most_places),
      workers_(queue_, spec.index, spec.workers, spec.spares,
               spec.borrows ? &runtime.shared_pool() : nullptr, runtime.timers()),
      quiescence_(runtime.lane_settled()),
      metrics_(queue_, runtime.clock(), spec.most_slots),
      alarm_(runtime.timers()),
      locked_(queue_, metrics_, bytes_, overload_, runtime.clock()) {}

std::shared_ptr<void> LaneState::make_owner() {
  struct alignas(cache_line) Reference {
    std::shared_ptr<Runtime> runtime;
  };
  std::shared_ptr<void> owner = std::make_shared<Reference>(Reference{runtime_.shared_from_this()});
  owner_ = owner;
  return owner;
}

std::shared_ptr<void> LaneState::share() const noexcept {
  std::shared_ptr<void> owner = owner_.lock();
  return owner != nullptr ? owner : runtime_.weak_from_this().lock();
}

void report_hook_error() noexcept {
  CurrentTask::lane()->errors().report(Reason::threw, std::current_exception());
}

LaneLock::~LaneLock() {
  const auto [alarm_by, written_off] = lane_.locked().end();
  if (written_off > 0) {
    lane_.quiescence().write_off(written_off);
  }
  lane_.locked().mutex().unlock();
  lane_.alarm().arm(alarm_by);
  lane_.workers().wake(Demand::backlog);
  lane_.room_waiters().notify();
}

bool LaneLock::try_lock_mutex(LaneState& lane) noexcept {
  constexpr int attempts = 256;
  for (int attempt = 1; !lane.locked().mutex().try_lock(); ++attempt) {
    if (attempt == attempts) {
      return false;
    }
    cpu_relax();
  }
  return true;
}

}  // namespace bulkhead::detail
