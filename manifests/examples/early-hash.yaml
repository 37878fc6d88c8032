# The hash of the rolled-out template stays while a rollout is in progress. The rest of each status write lands.
# The operator needs no change.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: rollouts
spec:
  target: {group: example.com, resource: widgets}
  mode: Enforce
  rules:
  - name: hash-waits
    freeze: {path: /status/templateHash}
    when:
    # This reads the new status. So it covers the write that starts a rollout, which is where the hash advances too
    # early, and lets the write that ends one set the hash.
    - {path: /status/conditions/(type=RolloutInProgress)/status, operator: In, values: ["True"]}
    action: Repair
