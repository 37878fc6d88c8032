# The expected results are model-labelled, and are those under mode: Enforce.
kind: {statusSubresource: true}
cases:
- name: finished-run-runs-again
  stored: {status: {conditions: [{type: Succeeded, status: "True", reason: Succeeded}]}}
  write: {status: {conditions: [{type: Succeeded, status: "Unknown", reason: Running}]}}
  expect: conflict
- name: success-becomes-a-timeout
  stored: {status: {conditions: [{type: Succeeded, status: "True", reason: Succeeded}]}}
  write: {status: {conditions: [{type: Succeeded, status: "False", reason: TaskRunTimeout}]}}
  expect: conflict
- name: result-is-erased
  stored: {status: {conditions: [{type: Succeeded, status: "False", reason: Failed}]}}
  write: {status: {conditions: null}}
  expect: conflict
- name: run-finishes
  stored: {status: {conditions: [{type: Succeeded, status: "Unknown", reason: Running}]}}
  write: {status: {conditions: [{type: Succeeded, status: "True", reason: Succeeded}]}}
  expect: lands
- name: failed-attempt-is-retried
  stored: {status: {conditions: [{type: Succeeded, status: "Unknown", reason: Running}], startTime: "2026-03-01T10:00:00Z"}}
  write: {status: {conditions: [{type: Succeeded, status: "Unknown", reason: ToBeRetried}], startTime: null, retriesStatus: [{podName: build-pod}]}}
  expect: lands
- name: sidecars-cannot-be-stopped
  stored: {status: {conditions: [{type: Succeeded, status: "True", reason: Succeeded}]}}
  write: {status: {conditions: [{type: Succeeded, status: "False", reason: TaskRunStopSidecarFailed}]}}
  expect: lands
- name: sidecar-failure-is-retried
  stored: {status: {conditions: [{type: Succeeded, status: "True", reason: Succeeded}]}}
  write: {status: {conditions: [{type: Succeeded, status: "Unknown", reason: ToBeRetried}], retriesStatus: [{podName: build-pod}]}}
  expect: lands
- name: sidecar-stops-after-the-end
  stored: {status: {conditions: [{type: Succeeded, status: "True", reason: Succeeded}]}}
  write: {status: {sidecars: [{name: proxy, terminated: {exitCode: 0}}]}}
  expect: lands
