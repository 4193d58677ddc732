# promtool test rules alerts_test.yml
# In each test one lane must raise the alert, and the others, which come close, must not.
rule_files: [alerts.yml]
tests:
  - name: a full lane, but not a rare refusal, a failed try or a flood that is contained
    interval: 1m
    input_series:
      - series: 'bulkhead_tasks_accepted_total{executor="api",lane="full"}'
        values: 0+75x10
      - series: 'bulkhead_tasks_refused_total{executor="api",lane="full",reason="queue_full"}'
        values: 0+15x10
      - series: 'bulkhead_tasks_refused_total{executor="api",lane="full",reason="overloaded"}'
        values: 0+5x10
      - series: 'bulkhead_tasks_refused_total{executor="api",lane="full",reason="over_budget"}'
        values: 0+5x10
      - series: 'bulkhead_tasks_accepted_total{executor="api",lane="fair"}'
        values: 0+50x10
      - series: 'bulkhead_tasks_refused_total{executor="api",lane="fair",reason="key_full"}'
        values: 0+500x10
      - series: 'bulkhead_tasks_accepted_total{executor="api",lane="rare"}'
        values: 0+1000x10
      - series: 'bulkhead_tasks_refused_total{executor="api",lane="rare",reason="queue_full"}'
        values: 0+5x10
      - series: 'bulkhead_tasks_accepted_total{executor="api",lane="trying"}'
        values: 0+50x10
      - series: 'bulkhead_tasks_refused_total{executor="api",lane="trying",reason="queue_full"}'
        values: 0+0x10
      - series: 'bulkhead_tasks_refused_total{executor="api",lane="trying",reason="no_slot"}'
        values: 0+50x10
    alert_rule_test:
      - {alertname: BulkheadLaneRefusing, eval_time: 1m, exp_alerts: []}
      - alertname: BulkheadLaneRefusing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {executor: api, lane: full, severity: warning}
            exp_annotations:
              summary: "Lane full is full, and refuses 25% of its tasks"

  - name: expiry, but not cancellation
    interval: 1m
    input_series:
      - series: 'bulkhead_tasks_accepted_total{executor="api",lane="slow"}'
        values: 0+100x10
      - series: 'bulkhead_tasks_dropped_total{executor="api",lane="slow",reason="expired"}'
        values: 0+10x10
      - series: 'bulkhead_tasks_accepted_total{executor="api",lane="left"}'
        values: 0+100x10
      - series: 'bulkhead_tasks_dropped_total{executor="api",lane="left",reason="cancelled"}'
        values: 0+10x10
    alert_rule_test:
      - {alertname: BulkheadTasksExpiring, eval_time: 1m, exp_alerts: []}
      - alertname: BulkheadTasksExpiring
        eval_time: 10m
        exp_alerts:
          - exp_labels: {executor: api, lane: slow, severity: warning}
            exp_annotations:
              summary: "In lane slow, 10% of the tasks expire in the queue"

  - name: failures of both kinds add up
    interval: 1m
    input_series:
      - series: 'bulkhead_tasks_accepted_total{executor="api",lane="bad"}'
        values: 0+100x10
      - series: 'bulkhead_tasks_failed_total{executor="api",lane="bad",reason="threw"}'
        values: 0+4x10
      - series: 'bulkhead_tasks_failed_total{executor="api",lane="bad",reason="timed_out"}'
        values: 0+4x10
      - series: 'bulkhead_tasks_accepted_total{executor="api",lane="fair"}'
        values: 0+100x10
      - series: 'bulkhead_tasks_failed_total{executor="api",lane="fair",reason="threw"}'
        values: 0+4x10
    alert_rule_test:
      - {alertname: BulkheadTasksFailing, eval_time: 1m, exp_alerts: []}
      - alertname: BulkheadTasksFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {executor: api, lane: bad, severity: warning}
            exp_annotations:
              summary: "In lane bad, 8% of the tasks throw or time out"

  - name: a hang, but not one long task among others
    interval: 1m
    input_series:
      - series: 'bulkhead_oldest_running_seconds{executor="api",lane="hung"}'
        values: 0+60x10
      - series: 'bulkhead_slots_in_use{executor="api",lane="hung"}'
        values: 2+0x10
      - series: 'bulkhead_lane_limit{executor="api",lane="hung"}'
        values: 2+0x10
      - series: 'bulkhead_tasks_completed_total{executor="api",lane="hung"}'
        values: 0+0x10
      - series: 'bulkhead_oldest_running_seconds{executor="api",lane="busy"}'
        values: 0+60x10
      - series: 'bulkhead_slots_in_use{executor="api",lane="busy"}'
        values: 2+0x10
      - series: 'bulkhead_lane_limit{executor="api",lane="busy"}'
        values: 2+0x10
      - series: 'bulkhead_tasks_completed_total{executor="api",lane="busy"}'
        values: 0+9x10
      - series: 'bulkhead_oldest_running_seconds{executor="api",lane="roomy"}'
        values: 0+60x10
      - series: 'bulkhead_slots_in_use{executor="api",lane="roomy"}'
        values: 1+0x10
      - series: 'bulkhead_lane_limit{executor="api",lane="roomy"}'
        values: 2+0x10
      - series: 'bulkhead_tasks_completed_total{executor="api",lane="roomy"}'
        values: 0+0x10
    alert_rule_test:
      - {alertname: BulkheadLaneStuck, eval_time: 1m, exp_alerts: []}
      - alertname: BulkheadLaneStuck
        eval_time: 10m
        exp_alerts:
          - exp_labels: {executor: api, lane: hung, severity: critical}
            exp_annotations:
              summary: "Lane hung has no free slot and completes nothing"

  - name: a stuck task in a folded lane, but not a long task or a brief hang
    interval: 1m
    input_series:
      - series: 'bulkhead_lane_stuck{executor="api",lane="(other)"}'
        values: 2+0x10
      - series: 'bulkhead_oldest_running_seconds{executor="api",lane="(other)"}'
        values: 0+60x10
      - series: 'bulkhead_lane_stuck{executor="api",lane="batch"}'
        values: 0+0x10
      - series: 'bulkhead_oldest_running_seconds{executor="api",lane="batch"}'
        values: 0+60x10
      - series: 'bulkhead_lane_stuck{executor="api",lane="brief"}'
        values: 1+0x10
      - series: 'bulkhead_oldest_running_seconds{executor="api",lane="brief"}'
        values: 5+0x10
    alert_rule_test:
      - {alertname: BulkheadTaskStuck, eval_time: 1m, exp_alerts: []}
      - alertname: BulkheadTaskStuck
        eval_time: 10m
        exp_alerts:
          - exp_labels: {executor: api, lane: (other), severity: warning}
            exp_annotations:
              summary: "A task is stuck in lane (other): bulkhead top names it"

  - name: shared workers that stay stuck, but not ones that came free
    interval: 1m
    input_series:
      - series: 'bulkhead_executor_shared_workers_stuck{executor="api"}'
        values: 1+0x10
      - series: 'bulkhead_executor_shared_workers_stuck{executor="freed"}'
        values: 1+0x8 0 0
    alert_rule_test:
      - {alertname: BulkheadSharedWorkersStuck, eval_time: 0m, exp_alerts: []}
      - alertname: BulkheadSharedWorkersStuck
        eval_time: 10m
        exp_alerts:
          - exp_labels: {executor: api, severity: critical}
            exp_annotations:
              summary: "Stuck tasks hold every shared worker of api: bulkhead top names them"

  - name: a lasting overrun, but not a brief one
    interval: 1m
    input_series:
      - series: 'bulkhead_tasks_overrunning{executor="api",lane="db"}'
        values: 3+0x10
      - series: 'bulkhead_tasks_overrunning{executor="api",lane="brief"}'
        values: 0+0x8 1 1
    alert_rule_test:
      - {alertname: BulkheadTasksOverrunning, eval_time: 1m, exp_alerts: []}
      - alertname: BulkheadTasksOverrunning
        eval_time: 10m
        exp_alerts:
          - exp_labels: {executor: api, lane: db, severity: warning}
            exp_annotations:
              summary: "In lane db, 3 tasks still run after their timeout"

  - name: a hot key, but not a pinned, a harmless or a contained one
    interval: 1m
    input_series:
      - series: 'bulkhead_lane_fair{executor="api",lane="partition-0"}'
        values: 0+0x10
      - series: 'bulkhead_lane_fair{executor="api",lane="partition-1"}'
        values: 0+0x10
      - series: 'bulkhead_lane_fair{executor="api",lane="pinned"}'
        values: 0+0x10
      - series: 'bulkhead_lane_fair{executor="api",lane="fair"}'
        values: 1+0x10
      - series: 'bulkhead_hottest_key_ratio{executor="api",lane="fair"}'
        values: 0.9+0x10
      - series: 'bulkhead_lane_is_partition{executor="api",lane="fair"}'
        values: 1+0x10
      - series: 'bulkhead_tasks_refused_total{executor="api",lane="fair",reason="overloaded"}'
        values: 0+9x10
      - series: 'bulkhead_hottest_key_ratio{executor="api",lane="partition-0"}'
        values: 0.9+0x10
      - series: 'bulkhead_lane_is_partition{executor="api",lane="partition-0"}'
        values: 1+0x10
      - series: 'bulkhead_tasks_refused_total{executor="api",lane="partition-0",reason="queue_full"}'
        values: 0+9x10
      - series: 'bulkhead_hottest_key_ratio{executor="api",lane="partition-1"}'
        values: 0.9+0x10
      - series: 'bulkhead_lane_is_partition{executor="api",lane="partition-1"}'
        values: 1+0x10
      - series: 'bulkhead_tasks_refused_total{executor="api",lane="partition-1",reason="queue_full"}'
        values: 0+0x10
      - series: 'bulkhead_hottest_key_ratio{executor="api",lane="pinned"}'
        values: 0.9+0x10
      - series: 'bulkhead_lane_is_partition{executor="api",lane="pinned"}'
        values: 0+0x10
      - series: 'bulkhead_tasks_refused_total{executor="api",lane="pinned",reason="queue_full"}'
        values: 0+9x10
    alert_rule_test:
      - {alertname: BulkheadHotKey, eval_time: 1m, exp_alerts: []}
      - alertname: BulkheadHotKey
        eval_time: 10m
        exp_alerts:
          - exp_labels: {executor: api, lane: partition-0, severity: warning}
            exp_annotations:
              summary: "One key sends 90% of the tasks of partition-0, which is full"

  - name: new bad routes, but not old ones
    interval: 1m
    input_series:
      - series: 'bulkhead_bad_routes_total{executor="api"}'
        values: 0+1x10
      - series: 'bulkhead_bad_routes_total{executor="old"}'
        values: 7+0x10
    alert_rule_test:
      - {alertname: BulkheadBadRoutes, eval_time: 1m, exp_alerts: []}
      - alertname: BulkheadBadRoutes
        eval_time: 10m
        exp_alerts:
          - exp_labels: {executor: api, severity: warning}
            exp_annotations:
              summary: "Executor api gets keys that no lane takes"
