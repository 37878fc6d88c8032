# Stops a condition from going back to an older spec, which the Gateway API forbids its implementations to do. All
# controllers share one list of parents and write it whole, so this also catches one that writes back an old copy of
# another's entry.
#
# Allows adding, removing and reordering parents and conditions, entries that lag, a condition that leaves out its
# generation, and restoring a backed-up status onto a new object. Erasing another controller's entry looks like a
# clean-up and passes: stopping that takes a `freeze` rule that names your controllers' users.
#
# Written from the specification, not from any one implementation. kubernetes-sigs/gateway-api v1.6.1:
# apis/v1/shared_types.go and config/crd/standard/gateway.networking.k8s.io_httproutes.yaml.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: gateway-api-httproutes
spec:
  target: {group: gateway.networking.k8s.io, resource: httproutes}
  mode: Warn
  rules:
  - name: conditions-not-older
    generation:
      path: /status/parents/(parentRef+controllerName)/conditions/(type)/observedGeneration
      allowMissing: true
