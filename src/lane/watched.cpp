#include "lane/watched.hpp"

#include "executor/registry.hpp"
#include "lane/frame.hpp"
#include "lane/section.hpp"

#include <new>

namespace bulkhead::detail {

Watched& Watched::make(LaneCore& lane, Task* task) {
  auto* watched = new (allocate_record(lines_of<Watched>)) Watched;
  watched->lane = &lane;
  watched->task = task;
  return *watched;
}

Watched::Extras& Watched::add_extras() {
  if (extras == nullptr) {
    extras = new (allocate_record(lines_of<Extras>)) Extras;
  }
  return *extras;
}

void Watched::destroy() noexcept {
  if (extras != nullptr) {
    if (tsan::is_outside()) {
      // It cannot see this library drop a stop state's last reference, and would report the free.
      extras->on_stop.reset();
      const tsan::Blind blind;
      extras->token = {};
      extras->source = std::stop_source(std::nostopstate);
    }
    extras->~Extras();
    free_record(extras, lines_of<Extras>);
  }
  free_record(this, lines_of<Watched>);
}

// Whoever ends the task first waits for this call, so the task and its lane are alive throughout.
void Watched::OnStop::operator()() const noexcept {
  Watched& target = *watched;
  if (is_inherited(&target.lane->host)) {
    return;
  }
  target.cancelled.store(true);
  if (target.has_token()) {
    const Frame frame(target.lane->host, target.lane, nullptr);
    target.extras->source.request_stop();
  }
  Aftermath aftermath(*target.lane);
  Section(aftermath).cancel(target);
}

}  // namespace bulkhead::detail
