# An operator keeps each package's state as JSON in a Node annotation. A config change resets that state, and a reboot
# that was still owed is forgotten.
#
# This guard does nothing for an unmodified operator, because Fencepost cannot know that a reboot is owed. The operator
# needs a flag of its own, here `interruptPending`: it sets the flag when a change needs a reboot, and reboots if the
# flag is there. It must leave the flag out otherwise, since a `false` would be kept too. The guard then keeps the flag
# through a reset to the config stage, and removes it when the reboot is done.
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
      path: /metadata/annotations/example.com~1state_*/@json/*/interruptPending
      allow: [Add]
    when:
    - {path: /metadata/annotations/example.com~1state_*/@json/*/stage, operator: In, values: [config]}
    action: Repair
  - name: paid
    require:
      path: /metadata/annotations/example.com~1state_*/@json/*/interruptPending
      operator: DoesNotExist
    when:
    - {path: /metadata/annotations/example.com~1state_*/@json/*/stage, operator: In, values: [interrupt]}
    - {path: /metadata/annotations/example.com~1state_*/@json/*/state, operator: In, values: [complete]}
    action: Repair
