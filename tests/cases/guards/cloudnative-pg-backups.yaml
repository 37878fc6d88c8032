# The expected results are model-labelled, and are those under mode: Enforce.
kind: {statusSubresource: true}
cases:
- name: completed-backup-back-to-pending
  stored: {status: {phase: completed, backupId: b1}}
  write: {status: {phase: pending, backupId: null}}
  expect: conflict
- name: completed-backup-is-marked-failed
  stored: {status: {phase: completed}}
  write: {status: {phase: failed, error: instance manager restarted}}
  expect: conflict
- name: failed-backup-starts-again
  stored: {status: {phase: failed}}
  write: {status: {phase: started}}
  expect: conflict
- name: backup-completes
  stored: {status: {phase: running}}
  write: {status: {phase: completed, backupId: b1}}
  expect: lands
- name: backup-fails
  stored: {status: {phase: running}}
  write: {status: {phase: failed, error: no space left}}
  expect: lands
- name: backup-restarts-on-another-pod
  stored: {status: {phase: running, instanceID: {podName: db-1}}}
  write: {status: {phase: started, instanceID: {podName: db-2}}}
  expect: lands
- name: backup-waits-for-a-ready-pod
  stored: {status: {phase: running}}
  write: {status: {phase: pending}}
  expect: lands
- name: instance-finishes-after-the-operator-gave-up
  stored: {status: {phase: failed, error: exec timed out}}
  write: {status: {phase: completed, error: null, backupId: b1}}
  expect: lands
