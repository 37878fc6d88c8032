# Stops the status of a Prometheus from going back to an older spec. The operator applies it by force, with no
# resourceVersion, so a late write replaces the counts of replicas and shards until its next refresh.
#
# Allows a status for a spec that has just changed, and the same one again.
#
# Tried with prometheus-operator/prometheus-operator v0.93.0. See UpdateStatus in pkg/prometheus/server/operator.go there.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: prometheus-prometheuses
spec:
  target: {group: monitoring.coreos.com, resource: prometheuses}
  mode: Warn
  rules:
  - name: not-older
    generation: {path: /status/conditions/(type=Available)/observedGeneration}
