# Stops a finished Backup from starting again, and a completed one from being marked failed. The operator and the
# instance manager both write this status, each by putting its own copy on a freshly read object, so neither a
# resourceVersion nor `fence` tells that the copy is old. A refused failure is still noted on the Cluster.
#
# Allows failed to become completed: the operator can give up on a backup that the instance goes on to finish. An
# unfinished Backup may move freely, as it does when it restarts on another pod.
#
# Tried with the operator of cloudnative-pg/cloudnative-pg v1.30.0, and a stand-in for its instance manager.
# See internal/controller/backup_controller.go,
# pkg/management/postgres/{backup,webserver/plugin_backup}.go, pkg/resources/status/backup.go and
# config/crd/bases/postgresql.cnpg.io_backups.yaml.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: cloudnative-pg-backups
spec:
  target: {group: postgresql.cnpg.io, resource: backups}
  mode: Warn
  rules:
  - name: finished-stays-finished
    transitions:
      path: /status/phase
      terminal: [completed]
      exits:
      - {from: failed, to: [completed]}
