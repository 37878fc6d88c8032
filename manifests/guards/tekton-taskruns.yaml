# Stops a finished TaskRun from running again or changing its result. The controller answers a conflict by putting the
# same status on a fresh copy, so a resourceVersion does not protect the run, and `fence` would see nothing. After a
# refusal it tries a few more times, then reconciles anew.
#
# Allows a retry (reason ToBeRetried), and a success that turns into a failure because its sidecars could not be
# stopped. A stale write with one of these two reasons passes too. startTime is cleared by a retry or a full quota,
# and observedGeneration is not filled in, so neither is judged.
#
# Tried with tektoncd/pipeline v1.15.0. See pkg/reconciler/taskrun/taskrun.go,
# pkg/client/injection/reconciler/pipeline/v1/taskrun/reconciler.go and config/300-crds/300-taskrun.yaml.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: tekton-taskruns
spec:
  target: {group: tekton.dev, resource: taskruns}
  mode: Warn
  rules:
  - name: finished-stays-finished
    transitions:
      path: /status/conditions/(type=Succeeded)/status
      terminal: ["True", "False"]
    unless:
    - path: /status/conditions/(type=Succeeded)/reason
      operator: In
      values: [ToBeRetried, TaskRunStopSidecarFailed]
