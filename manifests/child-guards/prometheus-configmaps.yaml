# Stops Prometheus Operator from making the children of a deleted Prometheus again and again. It does that, against the garbage
# collector, if it restarts with a cache that is behind. The ConfigMap of rules comes first, so its refusal ends the attempt.
#
# Put the operator's namespace into `writers`. Give Fencepost `get` on prometheuses.monitoring.coreos.com (Helm value
# `rbac.owners`).
#
# Tried with prometheus-operator/prometheus-operator v0.93.0. See pkg/prometheus/server/operator.go there.
apiVersion: fencepost.dev/v1alpha1
kind: ChildGuard
metadata:
  name: prometheus-configmaps
spec:
  target: {group: "", resource: configmaps}
  owner: {group: monitoring.coreos.com, resource: prometheuses}
  writers: {users: ["system:serviceaccount:default:prometheus-operator"]}
  mode: Warn
  rules:
  - name: needs-its-owner
    needsOwner: {}
