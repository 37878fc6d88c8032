# Stops a started Backup from being queued or started again, and a finished one from changing its result. Velero's
# controllers send only the fields that changed, with no resourceVersion, so a stale one overwrites the phase and
# `fence` would see nothing. There is no status subresource: every status write raises the generation.
#
# Allows Deleting from any phase, and failing a running Backup when the server restarts. A Backup synced from object
# storage is created with its status, which is not judged.
#
# Written from vmware-tanzu/velero v1.18.1: pkg/controller/backup_controller.go,
# pkg/controller/backup_{queue,operations,finalizer,deletion,sync}_controller.go, pkg/cmd/server/server.go,
# pkg/util/kube/client.go and config/crd/v1/bases/velero.io_backups.yaml.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: velero-backups
spec:
  target: {group: velero.io, resource: backups}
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
      - Deleting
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
      - Deleting
  # Dropped: Velero would resend a refused result until its resource timeout, and hold a worker meanwhile.
  - name: result-is-final
    transitions:
      path: /status/phase
      terminal: [Completed, PartiallyFailed, Failed, FailedValidation, Deleting]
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
