# A one-shot action runs at most once for each approval.
#
# The operator writes status.consumedPlanHash before it acts, with the annotation fencepost.dev/claim, and acts only if
# that write succeeds. Of any number of such writes for one plan, from restarts or stale caches, exactly one does.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: one-shot
spec:
  target: {group: example.com, resource: widgets}
  mode: Enforce
  rules:
  - name: once
    claim: {path: /status/consumedPlanHash, approved: /spec/approvedPlanHash}
