# Add this file to `rule_files` in prometheus.yml. docs/metrics.md says what to do about each alert.
groups:
  - name: bulkhead
    rules:
      - alert: BulkheadLaneRefusing
        expr: |
          sum without (reason) (rate(bulkhead_tasks_refused_total{reason=~"queue_full|overloaded|over_budget"}[5m]))
            / (rate(bulkhead_tasks_accepted_total[5m])
               + sum without (reason) (rate(bulkhead_tasks_refused_total[5m])))
            > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Lane {{ $labels.lane }} is full, and refuses {{ $value | humanizePercentage }} of its tasks"

      - alert: BulkheadTasksExpiring
        expr: |
          sum without (reason) (rate(bulkhead_tasks_dropped_total{reason="expired"}[5m]))
            / rate(bulkhead_tasks_accepted_total[5m])
            > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "In lane {{ $labels.lane }}, {{ $value | humanizePercentage }} of the tasks expire in the queue"

      - alert: BulkheadTasksFailing
        expr: |
          sum without (reason) (rate(bulkhead_tasks_failed_total[5m]))
            / rate(bulkhead_tasks_accepted_total[5m])
            > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "In lane {{ $labels.lane }}, {{ $value | humanizePercentage }} of the tasks throw or time out"

      - alert: BulkheadLaneStuck
        expr: |
          bulkhead_oldest_running_seconds > 60
            and bulkhead_slots_in_use >= bulkhead_lane_limit
            and rate(bulkhead_tasks_completed_total[2m]) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Lane {{ $labels.lane }} has no free slot and completes nothing"

      - alert: BulkheadTaskStuck
        expr: bulkhead_lane_stuck > 0 and bulkhead_oldest_running_seconds > 60
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A task is stuck in lane {{ $labels.lane }}: bulkhead top names it"

      - alert: BulkheadSharedWorkersStuck
        expr: bulkhead_executor_shared_workers_stuck == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Stuck tasks hold every shared worker of {{ $labels.executor }}: bulkhead top names them"

      - alert: BulkheadTasksOverrunning
        expr: bulkhead_tasks_overrunning > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "In lane {{ $labels.lane }}, {{ $value }} tasks still run after their timeout"

      - alert: BulkheadHotKey
        expr: |
          bulkhead_hottest_key_ratio > 0.5
            and bulkhead_lane_is_partition == 1
            and bulkhead_lane_fair == 0
            and sum without (reason) (rate(bulkhead_tasks_refused_total{reason=~"queue_full|overloaded"}[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "One key sends {{ $value | humanizePercentage }} of the tasks of {{ $labels.lane }}, which is full"

      - alert: BulkheadBadRoutes
        expr: rate(bulkhead_bad_routes_total[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Executor {{ $labels.executor }} gets keys that no lane takes"
