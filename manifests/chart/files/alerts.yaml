groups:
- name: fencepost
  rules:
  - alert: FencepostWebhookDown
    expr: absent(fencepost_certificate_trusted == 1)
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No webhook replica is serving. Under failurePolicy Fail, suspect writes and new guarded Jobs are refused.
  - alert: FencepostControllerDown
    expr: absent(fencepost_ca_expiry_timestamp_seconds)
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: No controller is running. Held Jobs stay held, and finished ones keep their finalizer.
  - alert: FencepostReviewsFailing
    expr: sum(rate(fencepost_reviews_total{answer="error"}[5m])) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The webhook cannot judge some writes. Its log says why.
  - alert: FencepostControllerFailing
    # The range is longer than the controller's longest pause between two attempts.
    expr: sum by (loop) (rate(fencepost_controller_failures_total[10m])) > 0
    for: 20m
    labels: {severity: warning}
    annotations:
      summary: The controller's {{ $labels.loop }} loop keeps failing. Its log says why.
  - alert: FencepostGuardNotReady
    expr: max by (kind, guard) (fencepost_guard_ready) == 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.kind }} {{ $labels.guard }} is not Ready. Its condition says why."
  - alert: FencepostWriterKeepsBeingRefused
    # An operator built on controller-runtime backs off to one attempt in 1,000 seconds.
    expr: sum by (guard, rule) (rate(fencepost_violating_writes_total{action="Deny", mode="Enforce"}[20m])) > 0
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: Rule {{ $labels.rule }} of {{ $labels.guard }} has refused writes for an hour. An operator may be stuck.
  - alert: FencepostJobsHeld
    expr: max by (guard, waiting_for) (fencepost_held_jobs{waiting_for!="approval"}) > 0
    for: 1h
    labels: {severity: info}
    annotations:
      summary: Jobs of {{ $labels.guard }} have been waiting for {{ $labels.waiting_for }} for an hour.
  - alert: FencepostCertificateExpiring
    expr: min(fencepost_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: A replica's certificate expires within a week, and has not been replaced.
