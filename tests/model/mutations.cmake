# Faults that are put into the library on purpose, one at a time. Each is a test, which passes only
# if its scenario finds the fault.

# Makes the operations at "file:function:load", ":store" or ":update" relaxed.
function(weaken scenario)
  foreach(site IN LISTS ARGN)
    expect_fault(${scenario} ${site})
  endforeach()
endfunction()

# Evaluates `faulty` in place of `expression`, wherever that stands in a file below src.
function(replace scenario name file expression faulty)
  string(REGEX REPLACE "[][().*+?|^$]" "\\\\\\0" pattern "${expression}")
  patch(${file} "${pattern}" "(::bulkhead::model::mutated(\"${name}\") ? ${faulty} : (\\0))")
  expect_fault(${scenario} ${name})
endfunction()

# The queue and admission.
weaken(queue_keeps_order
  ring.hpp:swap:update progress.hpp:advance:update)
weaken(no_task_is_stranded ring.hpp:sum_at:load)
weaken(blocked_submitters_get_room progress.hpp:snapshot:load)
weaken(admission_orders_permits lane_queue.hpp:free_permit:store
  lane_queue.hpp:find_easy_place:load lane_queue.hpp:has_room:store)
replace(queue_has_room_for_each_caller refuse_on_an_old_count queue/lane_queue.hpp
  "surely_fits(tail, weight, seen.released, slots, places)" false)
replace(admission_respects_weights take_without_slots queue/lane_queue.hpp
  "lead(sum, seen.released) > terms().open_slots()" false)
replace(admission_is_exact admit_one_too_many queue/lane_queue.hpp
  "tail.index - places" "tail.index - places - 1")

# Leases.
replace(leases_share_a_queue recall_without_a_fence queue/progress.cpp "heavy_fence()" "void()")
replace(leases_share_a_queue step_past_a_recall queue/progress.hpp
  "lease_.load(relaxed) == LeaseState{LeaseState::running, base.head}.word()" true)
replace(leases_share_a_queue ignore_the_verdict queue/progress.cpp "was_first ? steps : state.number" steps)
replace(a_step_after_the_verdict_is_never_read read_past_a_recall queue/progress.cpp
  "lease_.load() != LeaseState{LeaseState::running, marked.head}.word()" false)
replace(a_lease_only_moves_forward read_across_a_lease queue/progress.hpp
  "progress_.first() == words.first" true)
replace(a_lease_keeps_the_bound read_without_the_steps queue/progress.cpp "marked.after(steps, true)" marked)
replace(a_lease_hides_no_room wait_without_a_recall lane/attempt.cpp "lane_.queue.recall_lease()" "void()")
replace(no_lease_begins_beside_a_waiter lease_beside_a_waiter lane/serving.hpp "lane.room.empty()" true)

# Sleep and wake.
weaken(parker_loses_no_wake_up parker.hpp:look:load parker.hpp:update:update)
replace(parker_loses_no_wake_up sleep_without_a_last_look waiting/parker.hpp "!ready()" true)
replace(parker_loses_no_wake_up wake_without_a_new_epoch waiting/parker.hpp "epoch_.fetch_add(1)" 0U)
replace(parker_ignores_a_late_mark mark_without_a_version waiting/parker.hpp "old.second + 1" old.second)
replace(parker_outlasts_a_frozen_waker mark_before_the_wake waiting/parker.hpp "rouse(1)"
  "(state.notified = 1, state_.compare_exchange(old, {std::bit_cast<std::uint64_t>(state), old.second}), rouse(1))")
replace(a_patrol_needs_a_worker_that_is_up patrol_with_all_asleep waiting/parker.hpp
  "state.sleeping < patrolled_group" "patrolled_group != 0")
replace(no_task_is_stranded_behind_a_stream mark_without_a_patrol lane/patrol.hpp "!is_armed()" false)
replace(no_task_is_stranded_behind_a_stream end_a_patrol_without_a_wake lane/patrol.cpp
  "lane_.offer_work(FairShare::Line::backlog)" "void()")
replace(no_task_is_stranded keep_the_rest_to_oneself lane/serving.hpp
  "lane.offer_work(FairShare::Line::backlog)" "void()")
weaken(a_ready_future_has_freed_its_slot promise.hpp:announce:update promise.cpp:is_ready:load promise.cpp:attach:update)
weaken(blocked_submitters_get_room waiting_room.hpp:end:store)
replace(a_newcomer_lets_a_blocked_submitter_in leave_the_door_without_a_wake waiting/waiting_room.hpp
  "room_.door_.notify()" "void()")
replace(a_wait_that_has_room_is_no_deadlock count_an_ended_wait lane/stall.cpp
  "stall.room_.turn->try_door()" false)

# Shared workers.
weaken(shared_workers_find_every_lane index_set.hpp:add:update index_set.hpp:contains:load
  index_set.hpp:claim:update index_set.hpp:find:load)
replace(shared_workers_find_every_lane wake_no_other_shared_worker workers/shared_worker.cpp
  "host.lobby.call_worker(has_work)" "void()")

# Cancellation against the grant.
replace(pausing_races_a_submission close_without_publishing queue/backlog.hpp
  "first == nullptr || has_news_" "first == nullptr")
weaken(no_alarm_is_lost timekeeper.hpp:rings_by:load timekeeper.cpp:run:store)
replace(a_frozen_waiter_holds_up_no_timer wait_for_the_room_under_the_lock lane/stall.cpp
  "std::lock(lane.mutex, room_lock)" "(lane.mutex.lock(), room_lock.lock())")
weaken(no_timeout_is_lost serving.cpp:enlist:store expiry.cpp:empty_trays:load)
replace(cancellation_races_the_grant take_through_the_gate queue/lane_queue.hpp
  "old.gated" false)
replace(cancellation_keeps_the_bound forget_the_backlog queue/lane_queue.hpp
  "queued + pending_in_backlog(seen)" queued)
replace(cancellation_races_the_submission miss_a_stop_before_publishing lane/attempt.cpp
  "options_.stop.stop_requested()" false)
replace(cancellation_races_the_submission cancel_without_interrupting lane/section.cpp
  "backlog_.interrupt_submitters()" "void()")
replace(cancellation_races_the_submission pull_without_checking_the_stop lane/section.cpp
  "watched->cancelled.load()" false)
replace(cancelling_a_heavy_head_starts_the_next unlock_without_a_wake lane/section.cpp
  "lane_.offer_work(FairShare::Line::backlog)" "void()")
weaken(a_permit_in_the_ring_is_granted backlog.hpp:will_pull:load backlog.hpp:owes_pull:store)
replace(a_permit_in_the_ring_is_granted leave_a_permit_in_the_ring lane/section.cpp "backlog_.owes_pull()" false)
replace(a_permit_in_the_ring_is_granted count_on_a_promise_unmade lane/section.cpp "!backlog_.will_pull()" false)
replace(a_permit_returns_behind_a_task free_a_permit_ahead_of_the_head queue/lane_queue.hpp
  "lead(front.sum_before, ticket) < 0" false)

# Terms, draining and shutdown against submission.
weaken(drain_waits_for_follow_ups ledger.hpp:settle_tasks:update ledger.hpp:settled:load
  lane_core.hpp:tell_drainers:load quiet.cpp:operator\(\):update)
weaken(closing_races_a_submission ring.hpp:read_tail:load)
replace(shutdown_races_a_submission change_terms_without_interrupting queue/backlog.hpp
  "queue_.ring_.interrupt()" "void()")
replace(drain_waits_for_follow_ups drain_in_one_pass executor/quiet.cpp "total == previous" true)
replace(destruction_races_the_last_calls free_under_a_visitor lane/lane_core.cpp
  "HazardPointer::wait_for_none(this)" "void()")
