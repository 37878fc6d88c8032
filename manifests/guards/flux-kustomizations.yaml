# Stops observedGeneration from falling, and with it the inventory and revision in the same patch. The controller
# sends only the fields that changed, with no resourceVersion, so `fence` would see nothing. Conditions go in a
# separate patch that stamps them with the latest generation: a stale condition cannot be told from a current one.
#
# Allows the initial -1, progress and failures reported while observedGeneration lags, a result for a spec that
# changed during the reconcile, and restoring a backed-up status onto an object that has not been reconciled yet.
#
# Written from fluxcd/kustomize-controller v1.9.4: internal/controller/kustomization_controller.go and
# config/crd/bases/kustomize.toolkit.fluxcd.io_kustomizations.yaml; and fluxcd/pkg runtime/v0.110.1:
# runtime/patch/patch.go and runtime/conditions/{patch,setter}.go.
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
    unless:
    # A restored status brings the generation of the object that was backed up.
    - {path: /status/observedGeneration, of: Old, operator: In, values: ["-1"]}
    - {path: /status/observedGeneration, of: Old, operator: DoesNotExist}
