# A Job whose config changed while it ran never shows success. It is deleted, and its operator makes a new one.
apiVersion: fencepost.dev/v1alpha1
kind: JobGuard
metadata:
  name: tuning
spec:
  mode: Enforce
  objectSelector:
    matchLabels: {app: tuning}
  superseded:
    action: Delete
---
# The config can also change after the Job has succeeded. If the operator records the Job with the annotation
# `fencepost.dev/read-from: jobs/NAME@UID`, that write lands only while the Job's stamp matches the live config.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: tuning
spec:
  target: {group: example.com, resource: widgets}
  mode: Enforce
  rules:
  - name: fresh
    fence: {}
