# A Job whose config changed while it ran never shows success. It is deleted, and its operator makes a new one.
# This needs no change to an operator that creates a missing Job again.
apiVersion: fencepost.dev/v1alpha1
kind: JobGuard
metadata:
  name: tuning
spec:
  mode: Enforce
  objectSelector:
    matchLabels: {app: tuning}
  # Choose what counts as config. The operator rewrites a ConfigMap of node metadata while each Job runs. If that
  # counted, every Job would be superseded and none would ever complete.
  config:
    ignore: [configmaps/*-metadata]  # or name what does count, as in `only: [configmaps/app]`
  superseded:
    action: Delete
---
# The config can also change after the Job has succeeded. This guard does nothing until the operator records the Job
# with the annotation `fencepost.dev/read-from: jobs/NAME@UID`. That write lands only while the Job's stamp matches the
# live config, and after a refusal the operator must replace the Job: see docs/operators.md.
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
