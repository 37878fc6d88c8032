# An operator keeps each package's state as JSON in a Node annotation, with a flag for a reboot that is still owed.
# Once the operator has set that flag, it survives a reset to the config stage, and goes when the reboot is done.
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
