# The expected results are model-labelled, and are those under mode: Enforce.
kind: {statusSubresource: false}
cases:
- name: finished-restore-starts-again
  stored: {status: {phase: Completed}}
  write: {status: {phase: InProgress}}
  expect: conflict
- name: finalizing-restore-starts-again
  stored: {status: {phase: Finalizing}}
  write: {status: {phase: InProgress}}
  expect: conflict
- name: phase-is-erased
  stored: {status: {phase: Completed}}
  write: {status: {phase: null}}
  expect: conflict
- name: finished-restore-is-finalized-again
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
- name: restore-completes
  stored: {status: {phase: Finalizing}}
  write: {status: {phase: Completed}}
  expect: lands
- name: server-restart-fails-a-running-restore
  stored: {status: {phase: InProgress}}
  write: {status: {phase: Failed}}
  expect: lands
- name: restore-starts
  stored: {status: {phase: New}}
  write: {status: {phase: InProgress}}
  expect: lands
