#include "lane/find_place.hpp"

#include "locked/fair_order.hpp"

namespace bulkhead::detail {
namespace {

// Decides as `FairOrder` will, from the lane's totals and the key's counts.
Reason judge_fairly(LaneState& lane, const Request& request, LaneLimits limits,
                    LaneQueue::FairLoad load, Verdict& verdict) noexcept {
  if (limits.newly_fair != 0 && load.held > limits.open_slots()) [[unlikely]] {
    load.waiting += load.held - limits.open_slots();
    load.held = limits.open_slots();
  }
  const KeyRules rules = lane.settings().key_rules();
  const KeyLoad key = verdict.key.load;
  const std::int64_t free_slots = load.is_reserved ? 0 : limits.open_slots() - load.held;
  const auto places = static_cast<std::int64_t>(limits.places);
  if (!rules.takes_weight(request.weight)) {
    return Reason::bad_weight;
  }
  const KeyCounters& counters = lane.locked().fair_order()->counters();
  verdict.is_ineligible =
      request.is_delayed ||
      (request.strand &&
       counters.find(counters.hash(verdict.key_hash, *request.strand)).load.waiting > 0);
  verdict.holds_slots = !verdict.is_ineligible && request.weight <= free_slots &&
                        rules.may_take(key.held, request.weight, free_slots) &&
                        !counters.has_eligible_waiter(verdict.key);
  // A task may lose the slots that it was expected to get, and the ring must still hold all.
  const bool is_within_total =
      load.held + load.waiting < std::max(limits.open_slots(), load.held) + places;
  if (lane.queue().must_report(limits) || !is_within_total ||
      (!verdict.holds_slots && (!request.may_queue || load.waiting >= places))) {
    return request.may_queue ? Reason::queue_full : Reason::no_slot;
  }
  return verdict.holds_slots || rules.may_queue(key.waiting, places - load.waiting)
             ? Reason::none
             : Reason::key_full;
}

// False if the lane is not fair.
bool find_fair_place(LaneState& lane, const Request& request, bool is_new_key, Place& place,
                     Verdict& verdict) noexcept {
  LaneQueue& queue = lane.queue();
  if (queue.limits(acquiring).fair == 0) {
    return false;
  }
  const KeyCounters& counters = lane.locked().fair_order()->counters();
  const std::uint64_t key_hash = counters.hash(request.key);
  // Workers have touched the key's counts, the load and the tail. This makes those misses overlap.
  counters.prefetch_key(key_hash);
  queue.prefetch_fair_load();
  do {
    if (!queue.ring().find_tail_for_writing(place)) {
      place = queue.ring().find_tail();
    }
    const LaneLimits limits = queue.limits(acquiring);
    if (limits.fair == 0) {
      return false;
    }
    verdict = {.is_fair = true, .key_hash = key_hash};
    verdict.key = is_new_key ? KeyCounters::Lookup() : counters.find(verdict.key_hash);
    verdict.reason = LaneQueue::check_limits(
        limits, request.weight, [&](LaneLimits) { return may_follow_up(lane, request, limits); });
    if (verdict.reason == Reason::none) {
      verdict.reason = judge_fairly(lane, request, limits, queue.fair_load(place), verdict);
    }
  } while (verdict.reason != Reason::none && !queue.ring().is_tail(place));
  return true;
}

Reason find_fifo_place(LaneState& lane, const Request& request, Place& place) noexcept {
  LaneQueue& queue = lane.queue();
  if (!request.is_delayed && queue.find_easy_place(place, request.weight, request.may_queue)) {
    return Reason::none;
  }
  const Reason reason =
      queue.find_place(place, request.weight, request.may_queue,
                       [&](LaneLimits limits) { return may_follow_up(lane, request, limits); });
  // A delayed task needs a place even if slots are free.
  const bool lacks_place = request.is_delayed && queue.read().pending >= queue.limits().places;
  return reason == Reason::none && lacks_place ? Reason::queue_full : reason;
}

}  // namespace

bool may_follow_up(LaneState& lane, const Request& request, LaneLimits limits) noexcept {
  const bool is_inside = request.inside == Request::Inside::ask_thread
                             ? CurrentTask::is_inside(lane.runtime())
                             : request.inside == Request::Inside::yes;
  const std::int64_t beside_permits =
      lane.settings().max_concurrency() - lane.quiescence().held_by_permits();
  return is_inside && !request.is_delayed &&
         (limits.starved == 0 || (limits.fair == 0 && request.weight <= beside_permits));
}

Verdict find_place(LaneState& lane, const Request& request, Place& place) noexcept {
  Verdict verdict;
  while (lane.queue().limits().fair == 0 ||
         !find_fair_place(lane, request, false, place, verdict)) {
    verdict = {find_fifo_place(lane, request, place)};
    if (lane.queue().limits().fair == 0) {  // Or it became fair before the tail was found.
      break;
    }
  }
  if (verdict.reason == Reason::none && request.bytes > 0) {
    const auto* of_key =
        verdict.is_fair ? lane.locked().fair_order()->counters().bytes(verdict.key.cell) : nullptr;
    verdict.reason = lane.bytes().fits(request.bytes, of_key) ? Reason::none : Reason::over_budget;
  }
  return verdict;
}

bool is_full(LaneState& lane, int weight) noexcept {
  const Request request{.weight = weight, .inside = Request::Inside::yes};
  Place place{};
  Verdict verdict;
  if (!find_fair_place(lane, request, true, place, verdict)) {
    verdict.reason = find_fifo_place(lane, request, place);
  }
  return verdict.reason == Reason::queue_full;
}

}  // namespace bulkhead::detail
