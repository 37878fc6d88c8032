# For `promtool test rules`, which `make test-monitoring` runs. Time starts at 0, and each value is a minute after the last.
rule_files: [../../manifests/chart/files/alerts.yaml]
evaluation_interval: 1m
tests:
- name: a healthy install with passing troubles raises no alert
  interval: 1m
  input_series:
  - {series: 'fencepost_certificate_trusted{pod="a"}', values: 1x180}
  - {series: 'fencepost_certificate_trusted{pod="b"}', values: 1x10 0x10 stale}
  - {series: fencepost_certificate_expiry_timestamp_seconds, values: 2592000x180}
  - {series: fencepost_ca_expiry_timestamp_seconds, values: 99999999x10 stale _x3 99999999x165}
  - {series: 'fencepost_reviews_total{route="status", answer="allowed"}', values: 0+60x180}
  - {series: 'fencepost_reviews_total{route="status", answer="refused"}', values: 0+1x180}
  - {series: 'fencepost_reviews_total{route="status", answer="error"}', values: 0x10 3x170}
  - {series: 'fencepost_controller_failures_total{loop="jobs"}', values: 0x10 1+1x5 6x165}
  - {series: 'fencepost_guard_ready{kind="JobGuard", guard="migrations"}', values: 0x5 1x175}
  - {series: 'fencepost_violating_writes_total{guard="g", rule="a", action="Deny", mode="Enforce"}', values: 1x10 2+1x20 22x150}
  - {series: 'fencepost_violating_writes_total{guard="g", rule="b", action="Deny", mode="Audit"}', values: 0+1x180}
  - {series: 'fencepost_violating_writes_total{guard="g", rule="c", action="Drop", mode="Enforce"}', values: 0+1x180}
  - {series: 'fencepost_held_jobs{guard="migrations", waiting_for="approval"}', values: 1x180}
  - {series: 'fencepost_held_jobs{guard="migrations", waiting_for="jobs"}', values: 1x30 stale}
  promql_expr_test:
  - {expr: 'count_over_time(ALERTS{alertstate="firing"}[3h])', eval_time: 3h, exp_samples: []}

- name: the replicas lose their trust, and the controller goes
  interval: 1m
  input_series:
  - {series: fencepost_certificate_trusted, values: 1x4 0x20}
  - {series: fencepost_ca_expiry_timestamp_seconds, values: 99999999x4 stale}
  alert_rule_test:
  - {alertname: FencepostWebhookDown, eval_time: 6m}
  - alertname: FencepostWebhookDown
    eval_time: 7m
    exp_alerts: &webhook-down
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No webhook replica is serving. Under failurePolicy Fail, suspect writes and new guarded Jobs are refused.
  - {alertname: FencepostControllerDown, eval_time: 14m}
  - alertname: FencepostControllerDown
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: "No controller is running. Held Jobs stay held, and finished ones keep their finalizer."}

- name: the replicas go
  interval: 1m
  input_series:
  - {series: fencepost_certificate_trusted, values: 1x4 stale}
  alert_rule_test:
  - {alertname: FencepostWebhookDown, eval_time: 7m, exp_alerts: *webhook-down}

- name: troubles last
  interval: 1m
  input_series:
  - {series: 'fencepost_reviews_total{route="status", answer="error"}', values: 0+1x70}
  - {series: 'fencepost_guard_ready{kind="JobGuard", guard="migrations"}', values: 0x70}
  - {series: 'fencepost_held_jobs{guard="migrations", waiting_for="configmaps"}', values: 2x70}
  - {series: 'fencepost_certificate_expiry_timestamp_seconds{pod="a"}', values: 2592000x70}
  - {series: 'fencepost_certificate_expiry_timestamp_seconds{pod="b"}', values: 518400x70}
  alert_rule_test:
  - alertname: FencepostReviewsFailing
    eval_time: 11m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: The webhook cannot judge some writes. Its log says why.}
  - alertname: FencepostGuardNotReady
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: warning, kind: JobGuard, guard: migrations}
      exp_annotations: {summary: JobGuard migrations is not Ready. Its condition says why.}
  - alertname: FencepostJobsHeld
    eval_time: 1h
    exp_alerts:
    - exp_labels: {severity: info, guard: migrations, waiting_for: configmaps}
      exp_annotations: {summary: Jobs of migrations have been waiting for configmaps for an hour.}
  - alertname: FencepostCertificateExpiring
    eval_time: 1h
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: "A replica's certificate expires within a week, and has not been replaced."}

- name: a controller that has backed off fails every six minutes
  interval: 1m
  input_series:
  - {series: 'fencepost_controller_failures_total{loop="jobs"}', values: 0 1x5 2x5 3x5 4x5 5x5}
  alert_rule_test:
  - alertname: FencepostControllerFailing
    eval_time: 25m
    exp_alerts:
    - exp_labels: {severity: warning, loop: jobs}
      exp_annotations: {summary: The controller's jobs loop keeps failing. Its log says why.}

- name: an operator that has backed off is refused every 17 minutes
  interval: 1m
  input_series:
  - series: 'fencepost_violating_writes_total{guard="backups", rule="latch", action="Deny", mode="Enforce"}'
    values: 1 2x16 3x16 4x16 5x16
  alert_rule_test:
  - alertname: FencepostWriterKeepsBeingRefused
    eval_time: 65m
    exp_alerts:
    - exp_labels: {severity: warning, guard: backups, rule: latch}
      exp_annotations: {summary: Rule latch of backups has refused writes for an hour. An operator may be stuck.}
