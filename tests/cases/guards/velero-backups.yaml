# The expected results are model-labelled, and are those under mode: Enforce.
kind: {statusSubresource: false}
cases:
- name: finished-backup-starts-again
  stored: {status: {phase: Completed}}
  write: {status: {phase: InProgress}}
  expect: conflict
- name: finalizing-backup-starts-again
  stored: {status: {phase: Finalizing}}
  write: {status: {phase: InProgress}}
  expect: conflict
- name: phase-is-erased
  stored: {status: {phase: Completed}}
  write: {status: {phase: null}}
  expect: conflict
- name: finished-backup-is-finalized-again
  stored: {status: {phase: Completed}}
  write: {status: {phase: Finalizing}}
  expect: unchanged
- name: success-becomes-a-failure
  stored: {status: {phase: Completed}}
  write: {status: {phase: Failed, failureReason: server restarted}}
  expect: unchanged
- name: old-server-reports-after-a-restart
  stored: {status: {phase: Failed}}
  write: {status: {phase: WaitingForPluginOperations}}
  expect: unchanged
- name: work-ends
  stored: {status: {phase: InProgress}}
  write: {status: {phase: WaitingForPluginOperations}}
  expect: lands
- name: plugin-operation-fails
  stored: {status: {phase: WaitingForPluginOperations}}
  write: {status: {phase: FinalizingPartiallyFailed}}
  expect: lands
- name: backup-completes
  stored: {status: {phase: Finalizing}}
  write: {status: {phase: Completed}}
  expect: lands
- name: server-restart-fails-a-running-backup
  stored: {status: {phase: InProgress}}
  write: {status: {phase: Failed}}
  expect: lands
- name: running-backup-is-dequeued-again
  stored: {status: {phase: InProgress}}
  write: {status: {phase: ReadyToStart}}
  expect: conflict
- name: deleting-backup-completes
  stored: {status: {phase: Deleting}}
  write: {status: {phase: Completed}}
  expect: unchanged
- name: backup-is-queued
  stored: {status: {phase: New}}
  write: {status: {phase: Queued, queuePosition: 1}}
  expect: lands
- name: backup-starts
  stored: {status: {phase: ReadyToStart}}
  write: {status: {phase: InProgress}}
  expect: lands
- name: finished-backup-is-deleted
  stored: {status: {phase: Completed}}
  write: {status: {phase: Deleting}}
  expect: lands
- name: invalid-backup-is-deleted
  stored: {status: {phase: FailedValidation}}
  write: {status: {phase: Deleting}}
  expect: lands
