# Stops a finished PipelineRun from running again or changing its result. The controller answers a conflict by putting
# the same status on a fresh copy, so a resourceVersion does not protect the run, and `fence` would see nothing. After
# a refusal it tries a few more times, then reconciles anew.
#
# There is no reset to allow: the controller does not reopen a finished run. startTime may move backwards and
# observedGeneration is not filled in, so neither is judged.
#
# Tried with tektoncd/pipeline v1.15.0. See pkg/reconciler/pipelinerun/{pipelinerun,cancel}.go,
# pkg/client/injection/reconciler/pipeline/v1/pipelinerun/reconciler.go and config/300-crds/300-pipelinerun.yaml.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: tekton-pipelineruns
spec:
  target: {group: tekton.dev, resource: pipelineruns}
  mode: Warn
  rules:
  - name: finished-stays-finished
    transitions:
      path: /status/conditions/(type=Succeeded)/status
      terminal: ["True", "False"]
