# A one-shot action runs at most once for each approval.
#
# This needs a change to the operator, because no guard can stop an action that comes before any write. The operator
# claims first: it writes the consumed plan and attempt with the annotation fencepost.dev/claim, and acts only if the
# answer holds its receipt. Of any number of claims for one approval, from restarts or stale caches, exactly one gets
# that. docs/operators.md has the code.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: one-shot
spec:
  target: {group: example.com, resource: widgets}
  mode: Enforce
  rules:
  - name: once
    claim:
      path: /status/consumedPlanHash
      approved: /spec/approvedPlanHash
      # Raise spec.approvedAttempt to run the same plan once more. The CRD must declare both counters.
      attempt: {path: /status/consumedAttempt, approved: /spec/approvedAttempt}
    # A write that does not claim is repaired, because a refusal would stop a kopf timer. A claim that loses is refused.
    action: Repair
