# An operator runs a long check, and patches its status with the difference from the copy that it read. It needs 2 lines, with
# which the patch carries metadata.generation and metadata.uid: see docs/operators.md. The fields are vector-operator's.
#
# Without those lines, the first two rules still refuse half a verdict, so that the operator checks again. They miss a stale
# patch that holds only LastAppliedPipelineHash. Do not give them `action: Repair`: a reason beside a success may be a real
# failure, which deleting it would hide.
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
    - {path: /status/configCheckResult, operator: In, values: ["false"]}
  - name: no-reason-on-success
    require: {path: /status/reason, operator: DoesNotExist}
    when:
    - {path: /status/configCheckResult, operator: In, values: ["true"]}
  # This refuses any verdict on an old spec, once the operator has the two lines.
  - name: fresh
    fence: {}
