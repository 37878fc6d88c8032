# The hash of the rolled-out template stays while a rollout is in progress. The rest of each status write lands.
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
    # Both sides, so that the write that starts a rollout and the one that ends it may set the hash.
    - {path: /status/conditions/(type=RolloutInProgress)/status, operator: In, values: ["True"], of: Old}
    - {path: /status/conditions/(type=RolloutInProgress)/status, operator: In, values: ["True"]}
    action: Repair
