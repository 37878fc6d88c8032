# Stops Prometheus Operator from scaling a StatefulSet back to an old number of replicas, and from creating one for a
# Prometheus that is gone. It does both if it restarts with a cache that is behind.
#
# Allows every delete. The operator can delete a shard that is still wanted, but that looks the same as replacing a
# StatefulSet whose immutable fields have changed.
#
# Put the operator's namespace into `writers`. Give Fencepost `get` on prometheuses.monitoring.coreos.com (Helm value
# `rbac.owners`).
#
# Tried with prometheus-operator/prometheus-operator v0.93.0. See pkg/prometheus/server/operator.go there.
apiVersion: fencepost.dev/v1alpha1
kind: ChildGuard
metadata:
  name: prometheus-statefulsets
spec:
  target: {group: apps, resource: statefulsets}
  owner: {group: monitoring.coreos.com, resource: prometheuses}
  writers: {users: ["system:serviceaccount:default:prometheus-operator"]}
  mode: Warn
  rules:
  - name: needs-its-owner
    needsOwner: {}
  - name: replicas-stay-as-asked
    forbid: {operations: [Update]}
    when:
    - {path: /spec/replicas, operator: Changed}
    - {path: /spec/replicas, of: Old, operator: Equals, valueFrom: {path: /spec/replicas, of: Owner}}
