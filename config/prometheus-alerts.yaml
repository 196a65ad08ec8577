# Alert rules for sandpool. Name this file under rule_files in prometheus.yml.
# A baseline is the day that ended an hour ago. The floors keep a quiet service from alerting on one run.
groups:
  - name: sandpool
    rules:
      - alert: SandpoolSlow
        expr: |
          histogram_quantile(0.99, sum by (instance, le) (rate(sandpool_run_duration_seconds_bucket[10m])))
            > 2 * histogram_quantile(0.99, sum by (instance, le) (rate(sandpool_run_duration_seconds_bucket[1d] offset 1h)))
          and sum by (instance) (increase(sandpool_run_duration_seconds_count[10m])) >= 100
        for: 10m
        labels: {severity: warning}
        annotations: {summary: The p99 of runs is above twice its baseline.}
      - alert: SandpoolErrors
        expr: |
          sum by (instance) (rate(sandpool_runs_total{status="error"}[10m])) / sum by (instance) (rate(sandpool_runs_total[10m]))
            > 2 * sum by (instance) (rate(sandpool_runs_total{status="error"}[1d] offset 1h))
              / sum by (instance) (rate(sandpool_runs_total[1d] offset 1h))
          and sum by (instance) (increase(sandpool_runs_total{status="error"}[10m])) >= 5
        for: 10m
        labels: {severity: warning}
        annotations: {summary: The share of runs that end in an error is above twice its baseline.}
      - alert: SandpoolRejections
        expr: |
          sum by (instance) (rate(sandpool_runs_total{status="rejected"}[10m])) / sum by (instance) (rate(sandpool_runs_total[10m]))
            > 2 * sum by (instance) (rate(sandpool_runs_total{status="rejected"}[1d] offset 1h))
              / sum by (instance) (rate(sandpool_runs_total[1d] offset 1h))
          and sum by (instance) (increase(sandpool_runs_total{status="rejected"}[10m])) >= 5
        for: 10m
        labels: {severity: warning}
        annotations: {summary: The share of runs that policy rejects is above twice its baseline.}
      - alert: SandpoolAuditFailing
        expr: increase(sandpool_audit_failures_total[5m]) > 0
        labels: {severity: critical}
        annotations: {summary: "The audit log cannot be written, so runs are refused."}
      - alert: SandpoolStartsFailing
        expr: sandpool_starts_failing == 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "A profile cannot start a sandbox; 'sandpool status' says why."}
      - alert: SandpoolRotationFailed
        expr: increase(sandpool_rotations_total{result="error"}[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "A rotation failed, and the old sandboxes are still serving."}
      - alert: SandpoolScanFailed
        expr: increase(sandpool_scan_failures_total[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: "An image failed its scan, and the old one is still serving."}
      - alert: SandpoolCheckpointsFailing
        expr: increase(sandpool_checkpoints_total{result="error"}[5m]) > 0
        labels: {severity: critical}
        annotations: {summary: "The store is full or out of reach, so durable sessions stay live and are not saved."}
      - alert: SandpoolWakesFailing
        expr: increase(sandpool_wakes_total{result="error"}[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: A parked session could not wake.}
      - alert: SandpoolQueueing
        expr: sandpool_queue_depth > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Requests have been waiting for sandboxes for 10 minutes.}
      - alert: SandpoolLoginFailures
        expr: increase(sandpool_login_failures_total[5m]) > 20
        labels: {severity: warning}
        annotations: {summary: Over 20 requests in 5 minutes were refused at the door.}
      - alert: SandpoolAgentLooping
        expr: increase(sandpool_alerts_total{alert="repeated_code"}[10m]) > 20
        labels: {severity: info}
        annotations: {summary: Sessions keep sending the same code.}
