# A Job counts for config that it never read. The operator needs 4 lines, with which it names the Job that it records and
# replaces it after a refusal: see docs/operators.md. Without them, only a change while the Job runs is caught, and not one
# after it has succeeded, which is the race reported of NodeWright. node-state.yaml is another way to catch that.
#
# A Job whose config changed while it ran never shows success. It is deleted, so the operator must create a missing Job again.
apiVersion: fencepost.dev/v1alpha1
kind: JobGuard
metadata:
  name: tuning
spec:
  mode: Enforce
  objectSelector:
    matchExpressions: [{key: skyhook.nvidia.com/package, operator: Exists}]
  # NodeWright rewrites the ConfigMap NAME-NODE-metadata-HASH while each Job runs. If that counted as config, every Job
  # would be superseded, and nothing would ever install.
  config:
    ignore: [configmaps/*-metadata-*]  # or name what does count, as in `only: [configmaps/app]`
  superseded:
    action: Delete
---
# A write with the annotation `fencepost.dev/read-from: jobs/NAME@UID` lands only while that Job's config is the live one.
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
