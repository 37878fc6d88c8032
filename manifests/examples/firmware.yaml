# A Job that reboots a node for firmware never starts without approval of that very plan, and never twice. Its pod reads
# the config that was approved, whatever the live ConfigMap says by then. Pinning needs Fencepost's opt-in RBAC.
apiVersion: fencepost.dev/v1alpha1
kind: JobGuard
metadata:
  name: firmware
spec:
  mode: Enforce
  objectSelector:
    matchLabels: {fencepost-task: firmware}
  config:
    delivery: Pinned
  runs:
    repeat: Never
    approval: Manual
  task:
    by: Labels
    labels: [fencepost-task, node]
