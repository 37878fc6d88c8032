# Stops KubeRay from creating a RayCluster for a RayJob that has finished, or for an attempt that was suspended or
# retried. An operator whose cache is behind does both. It never deletes the cluster of an earlier attempt again, so
# that one runs for as long as the RayJob exists.
#
# Allows creating the current attempt's cluster again while the job runs. A RayService's clusters are not judged.
#
# Put the operator's namespace into `writers`, and give Fencepost `get` on rayjobs.ray.io (Helm value `rbac.owners`).
#
# Tried with ray-project/kuberay v1.7.0. See ray-operator/controllers/ray/rayjob_controller.go there.
apiVersion: fencepost.dev/v1alpha1
kind: ChildGuard
metadata:
  name: kuberay-rayclusters
spec:
  target: {group: ray.io, resource: rayclusters}
  owner: {group: ray.io, resource: rayjobs}
  writers: {users: ["system:serviceaccount:default:kuberay-operator"]}
  mode: Warn
  rules:
  # The operator stores the cluster's name before it creates the cluster.
  - name: current-attempt-only
    forbid: {}
    when:
    - {path: /metadata/name, operator: NotEquals, valueFrom: {path: /status/rayClusterName, of: Owner}}
  - name: none-after-the-end
    forbid: {}
    when:
    - {path: /status/jobDeploymentStatus, of: Owner, operator: In, values: [Complete, Failed, Suspending, Retrying]}
