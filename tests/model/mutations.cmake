# Faults that are put into the library on purpose, one at a time. Each is a test, which passes only
# if its scenario finds the fault.

# Makes the operations at "file:function:load", ":store" or ":update" relaxed.
function(weaken scenario)
  foreach(site IN LISTS ARGN)
    expect_fault(${scenario} ${site})
  endforeach()
endfunction()

# Rewrites `text`, wherever it stands in a file below src. `rewritten` has it as \0.
function(mutate scenario name file text rewritten)
  string(REGEX REPLACE "[][().*+?|^$]" "\\\\\\0" pattern "${text}")
  string(REPLACE "MUTATED" "::bulkhead::model::mutated(\"${name}\")" rewritten "${rewritten}")
  patch(${file} "${pattern}" "${rewritten}")
  expect_fault(${scenario} ${name})
endfunction()

# Evaluates `faulty` in place of `expression`.
function(replace scenario name file expression faulty)
  mutate(${scenario} ${name} ${file} "${expression}" "(MUTATED ? ${faulty} : (\\0))")
endfunction()

# Runs `faulty` before the statement that starts with `start`.
function(precede scenario name file start faulty)
  mutate(${scenario} ${name} ${file} "${start}" "if (MUTATED) { ${faulty}; } \\0")
endfunction()

# The queue and admission.
weaken(queue_keeps_order
  ring.hpp:swap:update progress.hpp:advance:update)
weaken(no_task_is_stranded ring.hpp:sum_at:load)
weaken(blocked_submitters_get_room progress.hpp:read:load)
weaken(admission_orders_permits lane_queue.hpp:free_permit:store
  lane_queue.hpp:find_easy_place:load lane_queue.hpp:has_room:store)
replace(queue_has_room_for_each_caller refuse_on_an_old_count queue/lane_queue.hpp
  "surely_fits(tail, weight, seen.released, slots, places)" false)
replace(admission_respects_weights take_without_slots queue/lane_queue.hpp
  "lead(sum, seen.released) > limits().open_slots()" false)
replace(admission_is_exact admit_one_too_many queue/lane_queue.hpp
  "tail.index - places" "tail.index - places - 1")

# EventCount.
weaken(event_count_loses_no_wake_up event_count.hpp:notify:load event_count.hpp:wait:update)
replace(event_count_loses_no_wake_up wait_without_a_last_look waiting/event_count.hpp "!ready()" true)
replace(event_count_loses_no_wake_up notify_without_an_epoch waiting/event_count.hpp
  "word - word % epoch + epoch + phase" phase)
precede(event_count_outlasts_a_frozen_notifier leave_the_call_to_another waiting/event_count.hpp
  "while (word % epoch == waiting &&" "if (word % epoch == waking) { return; }")

# IdleSet.
weaken(idle_set_loses_no_wake_up idle_set.hpp:exceeds_threshold:load idle_set.hpp:enter:update
  idle_set.hpp:enter:store idle_set.cpp:wake_one:load)
replace(idle_set_loses_no_wake_up park_without_a_last_look waiting/idle_set.hpp "!ready()" true)
replace(idle_set_loses_no_wake_up wake_without_changing_the_word waiting/idle_set.cpp
  "sleeper.word.compare_exchange(word, marked)" true)
replace(idle_set_ignores_a_late_mark park_without_a_new_epoch waiting/idle_set.hpp
  "old - old % epoch + epoch + state" "std::uint32_t{state}")
precede(idle_set_outlasts_a_frozen_waker mark_before_the_wake waiting/idle_set.cpp
  "futex_wake(" "sleeper.word.compare_exchange(marked, marked - signalled + woken)")
replace(idle_set_stops_trusting_a_starved_worker trust_for_ever waiting/idle_set.cpp
  "!trusts_for_ever" false)

# A lane's own workers, and bursts.
replace(no_task_is_stranded keep_the_rest_to_oneself lane/run.hpp
  "lane.workers().wake(Demand::backlog)" "void()")
replace(no_task_is_stranded_behind_a_burst end_a_burst_without_a_wake dispatch/lane_workers.cpp
  "wake(Demand::backlog)" "void()")
replace(no_task_is_stranded_behind_a_burst keep_the_threshold_after_a_burst
  dispatch/lane_workers.cpp "idle_.set_threshold(0)" "void()")
precede(no_task_is_stranded_behind_a_burst stop_watching_a_burst dispatch/lane_workers.cpp
  "return (time / burst_check_interval" "return never")

# Futures and back-pressure.
weaken(a_ready_future_has_freed_its_slot
  promise.hpp:announce:update promise.cpp:is_ready:load promise.cpp:attach:update)
weaken(room_waiters_pass_on_their_turn room_waiters.hpp:end:store)
replace(a_task_that_blocks_hides_no_room make_room_without_a_wake lane/run.hpp
  "lane.room_waiters().notify()" "void()")
replace(a_newcomer_lets_a_blocked_submitter_in admit_a_waiter_without_a_wake
  waiting/room_waiters.hpp "list_.room_changed_.notify()" "void()")

# Shared workers.
weaken(shared_workers_find_every_lane index_set.hpp:add:update index_set.hpp:contains:load
  index_set.hpp:claim:update index_set.hpp:find:load)
replace(shared_workers_find_every_lane wake_no_other_shared_worker workers/worker_loop.cpp
  "!pool.lanes().empty()" false)
replace(a_frozen_shared_worker_holds_up_one_lane trust_a_shared_worker dispatch/shared_pool.hpp
  "!alarm_.is_armed()" false)

# The gate and the side list.
replace(pausing_races_a_submission unlock_without_publishing locked/locked_queue.cpp
  "!ready_.empty()" false)
replace(cancellation_races_the_grant take_through_the_gate queue/lane_queue.hpp "old.gated" false)
replace(cancellation_keeps_the_bound forget_the_side_list queue/lane_queue.hpp
  "queued + pending_behind_gate(seen)" queued)
replace(cancelling_a_heavy_head_starts_the_next unlock_without_a_wake lane/lane_state.cpp
  "lane_.workers().wake(Demand::backlog)" "void()")

# Cancellation against the submission.
weaken(cancellation_races_the_submission publish.cpp:leave_ticket:store
  publish.cpp:leave_ticket:load cancel.cpp:operator\(\):store cancel.cpp:operator\(\):load)
replace(cancellation_races_the_submission miss_a_stop_before_publishing lane/publish.cpp
  "control->cancelled.load()" false)
replace(cancellation_races_the_submission cancel_without_interrupting locked/locked_queue.cpp
  "gate_.interrupt_submitters()" "void()")
replace(a_stop_inside_post_takes_no_lock lock_without_a_ticket lane/cancel.cpp
  "!target.extras->has_ticket.load()" false)
replace(post_reads_no_options_after_publishing read_options_after_publishing lane/admit.cpp
  "attempt.alarm_by()" "std::min(attempt.alarm_by(), deadline_of(options_of(submission)))")
mutate(post_reads_no_options_after_publishing read_options_after_a_wait lane/admit.cpp
  "= has_given_up" "\\0 || MUTATED")

# Permits.
weaken(a_permit_in_the_ring_is_granted
  locked_queue.hpp:will_pull:load locked_queue.cpp:owes_pull:store)
replace(a_permit_in_the_ring_is_granted leave_a_permit_in_the_ring locked/locked_queue.cpp
  "owes_pull() && pull()" false)
replace(a_permit_in_the_ring_is_granted count_on_a_promise_unmade lane/permits.cpp
  "!lane.locked().will_pull()" false)
replace(a_permit_returns_behind_a_task free_a_permit_ahead_of_the_head queue/lane_queue.hpp
  "lead(front.sum_before, ticket) < 0" false)

# Timers.
weaken(no_alarm_is_lost timer_thread.hpp:fires_by:load timer_thread.cpp:fire_one:store)
replace(no_timeout_is_lost run_without_an_alarm lane/run.cpp
  "!lane.alarm().fires_by(limit)" false)
replace(the_ring_scan_misses_no_expiry forget_a_scanned_entry locked/locked_queue.cpp
  "std::min(earliest_, due)" earliest_)
replace(the_ring_scan_misses_no_expiry scan_each_entry_once locked/locked_queue.cpp
  "earliest_ <= time + margin" false)
replace(the_ring_scan_misses_no_expiry scan_behind_the_head locked/locked_queue.cpp
  "passed <= 0" false)
replace(the_ring_scan_misses_no_expiry leave_a_scan_unfinished locked/locked_queue.cpp
  "next_scan_ = time" "next_scan_ = never")

# Callbacks.
replace(blocked_callbacks_leave_a_shared_worker borrow_without_a_cap dispatch/lane_workers.cpp
  "static_cast<int>(queue_.limits().slots)" INT_MAX)
weaken(the_borrow_cap_strands_no_task lane_workers.cpp:end_borrow:update)
replace(the_borrow_cap_strands_no_task end_a_turn_without_a_wake workers/worker_loop.cpp
  "lane.workers().wake(Demand::backlog)" "void()")
weaken(a_blocked_callback_holds_up_no_other_lane callback_pool.cpp:call_for_help:load
  callback_pool.cpp:run:update)
replace(a_blocked_callback_holds_up_no_other_lane start_no_relief_thread dispatch/callback_pool.cpp
  "runners_.size() <= most_relief" false)
mutate(a_blocked_callback_holds_up_no_other_lane block_without_calling_for_help
  dispatch/callback_pool.cpp "if (!scheduled_.empty()" "\\0 && !MUTATED")
replace(a_blocked_callback_holds_up_no_future serve_a_lane_with_one_thread
  locked/callback_queue.hpp "threads_ < most_threads" "threads_ < 1")
replace(a_blocked_callback_holds_up_no_future run_two_callbacks_at_once locked/callback_queue.hpp
  "!in_callback_ && reports_.empty()" true)
replace(a_blocked_callback_holds_up_no_future begin_a_turn_without_scheduling lane/complete.cpp
  "turn.has_more" false)
replace(a_blocked_callback_holds_up_no_future end_a_turn_without_scheduling lane/complete.cpp
  "queue.end_turn(turn)" "queue.end_turn(turn) && false")
replace(unreported_tasks_are_bounded admit_beside_unreported_tasks queue/lane_queue.hpp
  "!must_report(now)" true)
replace(unreported_tasks_are_bounded report_without_a_wake lane/complete.cpp
  "lane.room_waiters().notify()" "void()")
replace(a_callback_never_waits_for_its_own_return wait_in_a_callback_for_ever lane/wait_for_room.cpp
  "is_serving_callbacks(lane)" false)
precede(a_blocked_reset_holds_up_no_other_lane leave_a_blocked_reset_alone executor/bulk_drop.cpp
  "queue_callbacks(" continue)

# The deadlock detector.
replace(a_cycle_across_lanes_ends_once overlook_a_running_task executor/deadlock_detector.cpp
  "!awaits_stuck_task(wait)" true)
mutate(a_cycle_across_lanes_ends_once end_every_wait_of_a_cycle executor/deadlock_detector.cpp
  "while (end_one_cycle()) {" "\\0 if (MUTATED) { continue; }")
replace(a_cycle_through_the_shared_workers_ends overlook_the_shared_workers
  executor/deadlock_detector.cpp "held_shared_workers_ < runtime_.shared_pool().size()" true)
replace(a_cycle_of_waits_for_room_ends_once check_for_deadlocks_once executor/deadlock_detector.cpp
  "time + recheck_after" never)
replace(crossed_waits_that_can_end_are_no_deadlock count_a_task_that_will_expire
  executor/deadlock_detector.cpp "control->start_by != never" false)
replace(a_wait_that_has_room_is_no_deadlock count_an_ended_wait
  executor/deadlock_detector.cpp "waiter.is_over()" false)
precede(a_frozen_waiter_holds_up_no_timer wait_for_the_waiters_lock waiting/room_waiters.hpp
  "return {mutex_, std::try_to_lock}" "return std::unique_lock(mutex_)")

# Limits, draining and shutdown against submission.
weaken(drain_waits_for_follow_ups quiescence.hpp:settle_tasks:update quiescence.hpp:settled:load
  quiescence.hpp:notify:load quiescence.hpp:wait:update)
weaken(closing_races_a_submission ring.hpp:read_tail:load)
replace(shutdown_races_a_submission change_limits_without_interrupting queue/gate.hpp
  "queue_.ring_.interrupt()" "void()")
replace(drain_waits_for_follow_ups drain_in_one_pass executor/drain.cpp "sum == previous" true)
replace(destruction_races_the_last_calls free_under_a_hazard_pointer lane/runtime.hpp
  "HazardPointer::wait_for_none(this)" "void()")
replace(shutdown_outlasts_retries_behind_a_permit admit_behind_a_held_permit lane/find_place.cpp
  "limits.starved == 0" true)
precede(shutdown_races_waiters_behind_a_permit wait_for_held_permits executor/shutdown.cpp
  "change_lane(lane, [&]" continue)
replace(a_grace_runs_out_as_a_task_starts miss_a_stop_of_all lane/run.cpp
  "lane.runtime().stops_tasks()" false)

# Fair lanes.
replace(fair_bounds_are_exact count_a_waiting_task_as_held lane/publish.cpp
  "!verdict.holds_slots" false)
replace(a_hung_key_gets_half_of_a_lane ignore_rule_1 fair/key_rules.hpp "held < free" true)
replace(a_hung_key_gets_half_of_a_lane ignore_rule_2 lane/find_place.cpp
  "places - load.waiting" places)
replace(a_hung_key_gets_half_of_a_lane keep_the_count_after_a_loss lane/publish.cpp
  "lane.locked().unreserve(*task)" "void()")
replace(a_blocked_key_strands_no_other overlook_the_ring_of_a_fair_lane queue/lane_queue.hpp
  "now.fair != 0" false)
replace(a_full_key_holds_up_no_blocked_submitter watch_only_for_ones_own_room lane/wait_for_room.cpp
  "changes() != seen_changes_.load(relaxed)" false)
replace(a_strand_keeps_its_order start_behind_a_strands_head locked/fair_order.cpp
  "join_strand(*task)" "void(task->has_strand = false)")
replace(one_slot_for_a_key_keeps_its_order exceed_a_keys_limit fair/key_rules.hpp
  "held + weight <= slots" true)
replace(a_strand_outlives_a_dropped_head pass_a_strand_on_only_after_a_run locked/fair_order.cpp
  "strand->head == &task" "strand->head == &task && task.is_counted_as_held")
replace(a_strand_waits_for_a_body_that_overruns free_a_strand_at_its_timeout lane/expiry.cpp
  "lock->free_for_spare(control)"
  "(lock->free(weight, &control), void(as_fair(&control)->is_fair = false))")
replace(switching_fair_races_submissions put_keyless_tasks_last locked/fair_order.cpp
  "keyless_ > 0" "keyless_ > 0 && holding_nothing_.front() == nullptr")
replace(switching_fair_keeps_the_bound admit_a_plain_task_to_a_fair_lane lane/admit.cpp
  "!is_fair()" true)
replace(switching_fair_keeps_the_bound trust_the_first_fair_load lane/find_place.cpp
  "limits.newly_fair != 0" false)
replace(a_cycle_within_a_key_ends overlook_a_stuck_strand locked/fair_order.cpp "each == head" false)
replace(a_wait_behind_another_key_is_no_deadlock take_any_key_for_blocked
  executor/deadlock_detector.cpp "is_pending && is_blocked()" is_pending)
replace(a_cycle_through_a_task_that_overran_ends overlook_a_task_that_overran
  executor/deadlock_detector.cpp "lane.metrics().overrunning()" 0)
replace(a_cycle_through_a_fair_lanes_threads_ends overlook_slots_that_lack_a_thread
  executor/deadlock_detector.cpp "waiter.target.ready_weight" 0)
replace(a_wait_for_room_in_its_own_strand_ends overlook_a_strands_need_of_a_place
  executor/deadlock_detector.cpp "std::ranges::any_of(stuck_in_lane_, has_its_strand)" false)

# Continuations and delayed tasks.
replace(defer_passes_the_bound drop_a_continuation locked/locked_queue.cpp
  "!users_task(entry)->ops->is_continuation" true)
replace(defer_races_shutdown drain_only_before_the_last_closure executor/shutdown.cpp
  "std::exchange(has_ended, true)" "(close_lanes(Closure::continuations), true)")
replace(a_delayed_task_keeps_its_place delay_without_a_second_look locked/extra_entries.cpp
  "queue_.read().pending" 0)
replace(a_delayed_task_keeps_its_place count_a_due_task_as_held locked/extra_entries.cpp
  "LaneQueue::waiting_step" "header.weight()")
replace(a_delayed_task_outlives_a_switch pass_by_the_fair_order locked/extra_entries.cpp
  "as_fair(&control) != nullptr" false)
replace(drain_waits_for_a_delayed_task hide_a_task_that_joins_the_ring queue/gate.hpp
  "one_is_joining ? 1 : 0" 0)
replace(cancellation_races_a_delayed_submission delay_without_a_ticket lane/publish.cpp
  "!leave_ticket(&control, lane.queue().progress().released)" false)
replace(delay_races_shutdown delay_a_follow_up lane/find_place.cpp
  "is_inside && !request.is_delayed" is_inside)
