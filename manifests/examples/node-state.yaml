# A Job counts for config that it never read. The operator needs 1 line: the label skyhook.nvidia.com/node on each Job. Without
# it the StatusGuard finds no Job, and lets every write through. It must also create a missing Job again.
#
# It is for an operator that keeps each package's state as JSON in a Node's annotation, as NodeWright does. A package becomes
# complete only while its newest Job has succeeded on the config as it is now. A Job that ran on old config is deleted.
apiVersion: fencepost.dev/v1alpha1
kind: JobGuard
metadata:
  name: packages
spec:
  mode: Enforce
  objectSelector:
    matchExpressions: [{key: skyhook.nvidia.com/package, operator: Exists}]
  # The operator rewrites the ConfigMap of a node's metadata while a Job runs, so that is no config.
  config:
    ignore: [configmaps/*-metadata-*]
  superseded:
    action: Delete
---
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: packages
spec:
  target: {resource: nodes}
  mode: Enforce
  rules:
  - name: ran-on-this-config
    afterJob:
      path: /metadata/annotations/skyhook.nvidia.com~1nodeState_*/@json/*/state
      namespace: skyhook
      labels:
        skyhook.nvidia.com/name: $1
        skyhook.nvidia.com/package: $2  # the key tuning|1.0.0 gives the label tuning-1.0.0
        skyhook.nvidia.com/node: /metadata/name
    when:
    - {path: /metadata/annotations/skyhook.nvidia.com~1nodeState_*/@json/*/state, operator: In, values: [complete]}
