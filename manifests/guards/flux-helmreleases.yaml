# Stops observedGeneration and lastAttemptedGeneration from falling. An old lastAttemptedGeneration would make the
# controller reset its failure counts and retry. The controller sends only the fields that changed, with no
# resourceVersion, so `fence` would see nothing. Conditions go in a separate patch that stamps them with the latest
# generation: a stale condition cannot be told from a current one.
#
# Allows the initial -1, progress reported while observedGeneration lags, a result for a spec that changed during the
# reconcile, and restoring a backed-up status onto an object that has not been reconciled yet. Failure counts and the
# history are reset in normal use and are not judged.
#
# Written from fluxcd/helm-controller v1.6.3: internal/controller/helmrelease_controller.go, internal/action/reset.go
# and config/crd/bases/helm.toolkit.fluxcd.io_helmreleases.yaml; and fluxcd/pkg runtime/v0.110.1:
# runtime/patch/patch.go and runtime/conditions/{patch,setter}.go.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: flux-helmreleases
spec:
  target: {group: helm.toolkit.fluxcd.io, resource: helmreleases}
  mode: Warn
  rules:
  - name: not-older
    generation: {path: /status/observedGeneration}
  - name: attempt-not-older
    generation: {path: /status/lastAttemptedGeneration}
