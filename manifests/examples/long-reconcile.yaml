# An operator runs a long check, and then patches its status with the difference from the copy that it read.
# If that copy lacked its own last verdict, only half of the new one is sent. The first two rules refuse such a half, so
# the operator checks again. They need no change to it. They cannot see a stale patch that is empty.
# Do not give them `action: Repair`: a reason beside a success may be a real failure, which deleting it would hide.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: checks
spec:
  target: {group: example.com, resource: widgets}
  mode: Enforce
  rules:
  - name: failure-has-reason
    require: {path: /status/reason, operator: Exists}
    when:
    - {path: /status/ok, operator: In, values: ["false"]}
  - name: no-reason-on-success
    require: {path: /status/reason, operator: DoesNotExist}
    when:
    - {path: /status/ok, operator: In, values: ["true"]}
  # This refuses a verdict on an old spec. It does nothing until the operator's patch carries metadata.generation and
  # metadata.uid, which takes two lines: see docs/operators.md.
  - name: fresh
    fence: {}
