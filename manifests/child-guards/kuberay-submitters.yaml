# Stops KubeRay from creating a RayJob's submitter Job unless the RayJob is initializing. An operator whose cache is
# behind creates one for an attempt that is over. The Job always has the RayJob's name, so the next attempt takes it for
# its own, although it points to the old cluster.
#
# A stale create passes if the next attempt is already initializing.
#
# Put the operator's namespace into `writers`, and give Fencepost `get` on rayjobs.ray.io (Helm value `rbac.owners`).
#
# Tried with ray-project/kuberay v1.7.0. See ray-operator/controllers/ray/rayjob_controller.go there.
apiVersion: fencepost.dev/v1alpha1
kind: ChildGuard
metadata:
  name: kuberay-submitters
spec:
  target: {group: batch, resource: jobs}
  owner: {group: ray.io, resource: rayjobs}
  writers: {users: ["system:serviceaccount:default:kuberay-operator"]}
  mode: Warn
  rules:
  - name: only-while-initializing
    forbid: {}
    when:
    - {path: /status/jobDeploymentStatus, of: Owner, operator: NotIn, values: [Initializing]}
