# An operator that patches its status conflicts only when the spec has changed, and a success clears the old reason.
# For `fence`, the patch must carry metadata.generation and metadata.uid as the operator read them.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: checks
spec:
  target: {group: example.com, resource: widgets}
  mode: Enforce
  rules:
  - name: fresh
    fence: {}
  - name: no-reason-on-success
    require: {path: /status/reason, operator: DoesNotExist}
    when:
    - {path: /status/ok, operator: In, values: ["true"]}
    action: Repair
