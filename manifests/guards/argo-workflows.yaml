# Stops a finished Workflow from running again or changing its result. That includes replacing it with a manifest that
# has no status, since the kind has no status subresource.
#
# Allows `argo retry`: 4.1 clears the phase, 3.x sets Running, and both set a new startedAt. On 3.x the new time must
# be later than the old one, to the second. A resubmit creates another object. Nodes are not judged: a retry resets
# them, and they may be compressed or offloaded. Every status write raises the generation, so no rule reads it.
#
# Written from argoproj/argo-workflows v4.1.2: workflow/controller/operator.go, workflow/util/util.go (also at v3.4.0,
# v3.5.0 and v3.7.0) and manifests/base/crds/full/argoproj.io_workflows.yaml.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: argo-workflows
spec:
  target: {group: argoproj.io, resource: workflows}
  mode: Warn
  rules:
  - name: finished-stays-finished
    transitions:
      path: /status/phase
      exits:
      - {from: Succeeded, to: [""]}
      - {from: Failed, to: [""]}
      - {from: Error, to: [""]}
    unless:
    - {path: /status/startedAt, operator: Increased}
  # A retry and a copy from before the start both have no phase. Only the retry has a start time.
  - name: finished-keeps-its-start
    freeze: {path: /status/startedAt, allow: [Add, Change]}
    when:
    - {path: /status/phase, of: Old, operator: In, values: [Succeeded, Failed, Error]}
