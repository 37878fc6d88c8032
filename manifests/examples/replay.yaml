# A one-shot action runs at most once for each approval. redfish_ctl needs 19 lines, and a string status.claimedPlanHash in its CRD.
# Without them this does nothing: no guard can stop an action that comes before any write.
#
# The operator claims first: it writes the plan with the annotation fencepost.dev/claim, and acts only if the answer holds its
# receipt. Of any number of claims for one approval, from restarts or stale caches, exactly one gets that. If the operator dies
# after its claim, its status does not say whether it has acted. docs/operators.md has the code.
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
      # Only claims write this field. On one that records what has been done, such as consumedPlanHash, the rule would
      # reject the record of an action whose approval was withdrawn meanwhile. Approved again, that action would run again.
      path: /status/claimedPlanHash
      approved: /spec/approvedPlanHash
