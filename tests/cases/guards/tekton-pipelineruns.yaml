# The expected results are model-labelled, and are those under mode: Enforce.
kind: {statusSubresource: true}
cases:
- name: finished-run-runs-again
  stored: {status: {conditions: [{type: Succeeded, status: "True", reason: Succeeded}]}}
  write: {status: {conditions: [{type: Succeeded, status: "Unknown", reason: Running}]}}
  expect: conflict
- name: success-becomes-a-timeout
  stored: {status: {conditions: [{type: Succeeded, status: "True", reason: Succeeded}]}}
  write: {status: {conditions: [{type: Succeeded, status: "False", reason: PipelineRunTimeout}]}}
  expect: conflict
- name: cancelled-run-succeeds
  stored: {status: {conditions: [{type: Succeeded, status: "False", reason: Cancelled}]}}
  write: {status: {conditions: [{type: Succeeded, status: "True", reason: Succeeded}]}}
  expect: conflict
- name: result-is-erased
  stored: {status: {conditions: [{type: Succeeded, status: "False", reason: Failed}]}}
  write: {status: {conditions: null}}
  expect: conflict
- name: run-finishes
  stored: {status: {conditions: [{type: Succeeded, status: "Unknown", reason: Running}]}}
  write: {status: {conditions: [{type: Succeeded, status: "True", reason: Succeeded}]}}
  expect: lands
- name: run-is-cancelled
  stored: {status: {conditions: [{type: Succeeded, status: "Unknown", reason: Running}]}}
  write: {status: {conditions: [{type: Succeeded, status: "False", reason: Cancelled}]}}
  expect: lands
- name: start-moves-back-to-the-first-task
  stored: {status: {conditions: [{type: Succeeded, status: "Unknown", reason: Running}], startTime: "2026-03-01T10:00:00Z"}}
  write: {status: {startTime: "2026-03-01T09:00:00Z"}}
  expect: lands
- name: status-restored-from-a-backup
  stored: {status: {conditions: [{type: Succeeded, status: "Unknown", reason: Started}]}}
  write: {status: {conditions: [{type: Succeeded, status: "False", reason: Failed}]}}
  expect: lands
