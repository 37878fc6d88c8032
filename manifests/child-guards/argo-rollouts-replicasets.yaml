# Stops Argo Rollouts from scaling a ReplicaSet for an old number of replicas, and from creating one for a Rollout that is
# gone. It does both if it restarts with a cache that is behind. It cannot stop an old template from taking a new revision.
#
# Allows each step of a canary or a blue-green update. Those change a ReplicaSet's replicas, and not the annotation in which
# the controller notes the Rollout's own number.
#
# Put the controller's namespace into `writers`. Give Fencepost `get` on rollouts.argoproj.io (Helm value `rbac.owners`).
#
# Tried with argoproj/argo-rollouts v1.9.1. See rollout/sync.go there.
apiVersion: fencepost.dev/v1alpha1
kind: ChildGuard
metadata:
  name: argo-rollouts-replicasets
spec:
  target: {group: apps, resource: replicasets}
  owner: {group: argoproj.io, resource: rollouts}
  writers: {users: ["system:serviceaccount:argo-rollouts:argo-rollouts"]}
  mode: Warn
  rules:
  - name: needs-its-owner
    needsOwner: {}
  - name: replicas-stay-as-asked
    forbid: {operations: [Update]}
    when:
    - {path: /metadata/annotations/rollout.argoproj.io~1desired-replicas, operator: Changed}
    - path: /metadata/annotations/rollout.argoproj.io~1desired-replicas
      of: Old
      operator: Equals
      valueFrom: {path: /spec/replicas, of: Owner}
