# Stops Cluster API from scaling a MachineSet for an old number of replicas, which deletes a Machine that is wanted. It does
# that if it restarts with a cache that is behind.
#
# Allows each step of a rollout. Those change a MachineSet's replicas, and not the annotation in which the controller notes
# the MachineDeployment's own number.
#
# Put the controller's namespace into `writers`. Give Fencepost `get` on machinedeployments.cluster.x-k8s.io (Helm value
# `rbac.owners`).
#
# Tried with kubernetes-sigs/cluster-api v1.14.0, and no provider. See core/reconcilers/machinedeployment/mdutil/util.go there.
apiVersion: fencepost.dev/v1alpha1
kind: ChildGuard
metadata:
  name: cluster-api-machinesets
spec:
  target: {group: cluster.x-k8s.io, resource: machinesets}
  owner: {group: cluster.x-k8s.io, resource: machinedeployments}
  writers: {users: ["system:serviceaccount:capi-system:capi-manager"]}
  mode: Warn
  rules:
  - name: replicas-stay-as-asked
    forbid: {operations: [Update]}
    when:
    - {path: /metadata/annotations/machinedeployment.clusters.x-k8s.io~1desired-replicas, operator: Changed}
    - path: /metadata/annotations/machinedeployment.clusters.x-k8s.io~1desired-replicas
      of: Old
      operator: Equals
      valueFrom: {path: /spec/replicas, of: Owner}
