# A config change resets a package's state, and a reboot that was still owed is forgotten. The operator needs a flag of its
# own, because Fencepost cannot know that a reboot is owed. In NodeWright that takes 16 lines. Without them this does nothing,
# and with them the operator depends on it.
#
# The operator sets `interruptPending` when a change needs a reboot, and reboots if the flag is there. It must leave the flag
# out otherwise, since a `false` would be kept too. NodeWright builds the entry anew for every write, so the guard puts the
# flag back in each of them, until the reboot is done.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: owed-reboots
spec:
  target: {group: "", resource: nodes}
  mode: Enforce
  rules:
  - name: still-owed
    freeze:
      path: /metadata/annotations/skyhook.nvidia.com~1nodeState_*/@json/*/interruptPending
      allow: [Add]
    when:
    - {path: /metadata/annotations/skyhook.nvidia.com~1nodeState_*/@json/*/stage, operator: In, values: [apply, config, interrupt]}
    action: Repair
