# Stops KubeRay from giving a RayCluster a second head pod. An operator that restarts with a cache that is behind does
# that, and then refuses to reconcile the cluster until someone deletes one of the two.
#
# Allows replacing a head pod that is gone. Under Enforce, the random end of a head pod's name becomes a fixed one.
# KubeRay's own ENABLE_DETERMINISTIC_HEAD_POD_NAME, which is off by default, also fixes the name.
#
# Put the operator's namespace into `writers`. Give Fencepost `get` on rayclusters.ray.io and `list` on pods (Helm
# values `rbac.owners` and `rbac.children`).
#
# Tried with ray-project/kuberay v1.7.0. See ray-operator/controllers/ray/raycluster_controller.go there.
apiVersion: fencepost.dev/v1alpha1
kind: ChildGuard
metadata:
  name: kuberay-head-pods
spec:
  target: {group: "", resource: pods}
  owner: {group: ray.io, resource: rayclusters}
  writers: {users: ["system:serviceaccount:default:kuberay-operator"]}
  objectSelector: {matchLabels: {ray.io/node-type: head}}
  mode: Warn
  rules:
  - name: one-head
    unique: {by: [/metadata/labels/ray.io~1node-type]}
