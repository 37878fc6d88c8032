# Stops a started Restore from starting again, and a finished one from changing its result. Velero's controllers send
# only the fields that changed, with no resourceVersion, so a stale one overwrites the phase and `fence` would see
# nothing. There is no status subresource: every status write raises the generation.
#
# Allows failing a running Restore when the server restarts. There is no reset: restoring again takes a new object.
#
# Written from vmware-tanzu/velero v1.18.1: pkg/controller/restore_controller.go,
# pkg/controller/restore_{operations,finalizer}_controller.go, pkg/cmd/server/server.go, pkg/util/kube/client.go and
# config/crd/v1/bases/velero.io_restores.yaml.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: velero-restores
spec:
  target: {group: velero.io, resource: restores}
  mode: Warn
  rules:
  # Denied: Velero starts the work only if this write succeeds.
  - name: starts-once
    transitions:
      path: /status/phase
      terminal:
      - InProgress
      - WaitingForPluginOperations
      - WaitingForPluginOperationsPartiallyFailed
      - Finalizing
      - FinalizingPartiallyFailed
      - Completed
      - PartiallyFailed
      - Failed
      - FailedValidation
    unless:
    - path: /status/phase
      operator: In
      values:
      - WaitingForPluginOperations
      - WaitingForPluginOperationsPartiallyFailed
      - Finalizing
      - FinalizingPartiallyFailed
      - Completed
      - PartiallyFailed
      - Failed
      - FailedValidation
  # Dropped: Velero would resend a refused result until its resource timeout, and hold a worker meanwhile.
  - name: result-is-final
    transitions:
      path: /status/phase
      terminal: [Completed, PartiallyFailed, Failed, FailedValidation]
    when:
    - path: /status/phase
      operator: In
      values:
      - WaitingForPluginOperations
      - WaitingForPluginOperationsPartiallyFailed
      - Finalizing
      - FinalizingPartiallyFailed
      - Completed
      - PartiallyFailed
      - Failed
      - FailedValidation
    action: Drop
