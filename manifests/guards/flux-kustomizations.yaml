# Stops observedGeneration from falling, and the result of a reconcile from landing once another revision has been
# attempted. The inventory in the same patch is stopped with them. The controller sends only the fields that changed,
# with no resourceVersion, so `fence` would see nothing. Conditions go in a separate patch that stamps them with the
# latest generation: only the optional `leader` guard at the end of this file can stop a stale one.
#
# Allows the initial -1, progress and failures reported while observedGeneration lags, a result for a spec that
# changed during the reconcile, a source that goes back to an older commit, and restoring a backed-up status onto an
# object that has not been reconciled yet.
#
# Written from fluxcd/kustomize-controller v1.9.4: main.go, internal/controller/kustomization_controller.go and
# config/crd/bases/kustomize.toolkit.fluxcd.io_kustomizations.yaml; and fluxcd/pkg runtime/v0.110.1:
# runtime/patch/patch.go, runtime/conditions/{patch,setter}.go and runtime/leaderelection/leaderelection.go.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: flux-kustomizations
spec:
  target: {group: kustomize.toolkit.fluxcd.io, resource: kustomizations}
  mode: Warn
  rules:
  - name: not-older
    generation: {path: /status/observedGeneration}
  # Revisions have no order. But a reconcile stores its revision as attempted before it applies anything, so a result
  # for another revision comes from a reconcile that has been overtaken, as that of a paused leader is.
  - name: applied-what-was-attempted
    freeze: {path: /status/lastAppliedRevision, allow: [Remove]}
    unless:
    - {path: /status/lastAppliedRevision, operator: Equals, valueFrom: {path: /status/lastAttemptedRevision}}
    - {path: /status/lastAttemptedRevision, of: Old, operator: DoesNotExist}

# Optional: refuse every status change by a pod that has lost the Lease, its conditions included. Every update by the
# controller then calls the webhook, and `fencepost export` cannot turn this guard into a policy. It is commented out
# because a wrong Lease stops all reconciles. Copy it, check it against `kubectl get leases -A`, and keep it in Warn
# until `fencepost report` shows that it flags no ordinary write.
#
# - A default install needs no change.
# - With another namespace or service account, change them below. With a wrong user, the rule judges nobody.
# - With shards, make one copy for each controller, the main one included. Its --watch-label-selector adds a hash to the
#   name of its Lease. Give each copy its own name, that Lease, and that selector as the objectSelector.
# - Without --enable-leader-election there is no Lease. Do not use this guard.
#
# apiVersion: fencepost.dev/v1alpha1
# kind: StatusGuard
# metadata:
#   name: flux-kustomizations-leader
# spec:
#   target: {group: kustomize.toolkit.fluxcd.io, resource: kustomizations}
#   mode: Warn
#   # A reconcile ends if it cannot report progress. Under Fail, Flux could not repair a Fencepost that is down.
#   failurePolicy: Ignore
#   objectSelector:
#     matchExpressions: [{key: sharding.fluxcd.io/key, operator: DoesNotExist}]
#   rules:
#   - name: only-the-leader
#     leader:
#       lease: {namespace: flux-system, name: kustomize-controller-leader-election}
#     when:
#     - users: ["system:serviceaccount:flux-system:kustomize-controller"]
#     # Shards have one service account, and each may apply the spec of a Kustomization that another reconciles.
#     - {path: /status, operator: Changed}
