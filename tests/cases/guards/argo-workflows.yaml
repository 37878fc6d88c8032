# The expected results are model-labelled, and are those under mode: Enforce.
kind: {statusSubresource: false}
cases:
- name: finished-workflow-runs-again
  stored: {status: {phase: Succeeded, startedAt: "2026-03-01T10:00:00Z"}}
  write: {status: {phase: Running}}
  expect: conflict
- name: success-becomes-an-error
  stored: {status: {phase: Succeeded, startedAt: "2026-03-01T10:00:00Z"}}
  write: {status: {phase: Error, message: pod deleted}}
  expect: conflict
- name: copy-from-before-a-retry
  stored: {status: {phase: Failed, startedAt: "2026-03-01T10:00:00Z"}}
  write: {status: {phase: Running, startedAt: "2026-03-01T09:00:00Z"}}
  expect: conflict
- name: copy-from-before-the-start
  stored: {status: {phase: Succeeded, startedAt: "2026-03-01T10:00:00Z"}}
  write: {status: {phase: null, startedAt: null}}
  expect: conflict
- name: workflow-finishes
  stored: {status: {phase: Running, startedAt: "2026-03-01T10:00:00Z"}}
  write: {status: {phase: Succeeded, finishedAt: "2026-03-01T11:00:00Z"}}
  expect: lands
- name: running-workflow-waits-for-a-volume
  stored: {status: {phase: Running, startedAt: "2026-03-01T10:00:00Z"}}
  write: {status: {phase: Pending}}
  expect: lands
- name: retry-clears-the-phase
  stored: {status: {phase: Failed, startedAt: "2026-03-01T10:00:00Z"}}
  write: {status: {phase: null, startedAt: "2026-03-01T11:00:00Z"}}
  expect: lands
- name: retry-from-a-slow-clock
  stored: {status: {phase: Error, startedAt: "2026-03-01T10:00:00Z"}}
  write: {status: {phase: null, startedAt: "2026-03-01T09:00:00Z"}}
  expect: lands
- name: retry-of-a-success
  stored: {status: {phase: Succeeded, startedAt: "2026-03-01T10:00:00Z"}}
  write: {status: {phase: null, startedAt: "2026-03-01T11:00:00Z"}}
  expect: lands
- name: retry-on-version-3
  stored: {status: {phase: Failed, startedAt: "2026-03-01T10:00:00Z"}}
  write: {status: {phase: Running, startedAt: "2026-03-01T11:00:00Z"}}
  expect: lands
- name: artifacts-collected-after-the-end
  stored: {status: {phase: Succeeded, startedAt: "2026-03-01T10:00:00Z"}}
  write: {status: {artifactGCStatus: {strategiesProcessed: {OnWorkflowCompletion: true}}}}
  expect: lands
