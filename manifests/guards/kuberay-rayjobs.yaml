# Stops a finished RayJob from running again or changing its result. The operator writes with a resourceVersion, so
# this is a backstop, and a check on other writers of the status.
#
# Allows ValidationFailed at any time, because the operator validates finished jobs too. A retry under backoffLimit
# goes from Running to Retrying without storing Failed, and only an unfinished job is suspended. Both clear jobStatus,
# and observedGeneration is not filled in, so neither field is judged.
#
# Tried with ray-project/kuberay v1.7.0. See ray-operator/controllers/ray/rayjob_controller.go there. Its races are in
# what it creates, and the guards in ../child-guards stop those.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: kuberay-rayjobs
spec:
  target: {group: ray.io, resource: rayjobs}
  mode: Warn
  rules:
  - name: finished-stays-finished
    transitions:
      path: /status/jobDeploymentStatus
      exits:
      - {from: Complete, to: [ValidationFailed]}
      - {from: Failed, to: [ValidationFailed]}
