# The expected results are model-labelled, and are those under mode: Enforce.
kind: {statusSubresource: true}
cases:
- name: finished-application-runs-again
  stored: {status: {applicationState: {state: COMPLETED}}}
  write: {status: {applicationState: {state: RUNNING}}}
  expect: conflict
- name: finished-application-is-suspended
  stored: {status: {applicationState: {state: COMPLETED}}}
  write: {status: {applicationState: {state: SUSPENDING}}}
  expect: conflict
- name: failed-application-is-submitted-again
  stored: {status: {applicationState: {state: FAILED}}}
  write: {status: {applicationState: {state: SUBMITTED}}}
  expect: conflict
- name: application-completes
  stored: {status: {applicationState: {state: SUCCEEDING}}}
  write: {status: {applicationState: {state: COMPLETED}}}
  expect: lands
- name: spec-change-reruns-a-success
  generation: 2
  stored: {status: {applicationState: {state: COMPLETED}}}
  write: {status: {applicationState: {state: INVALIDATING}}}
  expect: lands
- name: spec-change-reruns-a-failure
  generation: 2
  stored: {status: {applicationState: {state: FAILED}}}
  write: {status: {applicationState: {state: INVALIDATING}}}
  expect: lands
- name: rerun-after-a-lost-invalidation
  generation: 2
  stored: {status: {applicationState: {state: COMPLETED}}}
  write: {status: {applicationState: {state: PENDING_RERUN}}}
  expect: lands
- name: rerun-resets-the-attempts
  generation: 2
  stored: {status: {applicationState: {state: INVALIDATING}, executionAttempts: 2}}
  write: {status: {applicationState: {state: PENDING_RERUN}, executionAttempts: null}}
  expect: lands
- name: restart-policy-retries
  stored: {status: {applicationState: {state: FAILING}}}
  write: {status: {applicationState: {state: PENDING_RERUN}}}
  expect: lands
- name: running-application-is-suspended
  generation: 2
  stored: {status: {applicationState: {state: RUNNING}}}
  write: {status: {applicationState: {state: SUSPENDING}}}
  expect: lands
- name: executor-ends-after-the-driver
  stored: {status: {applicationState: {state: COMPLETED}, executorState: {exec-1: RUNNING}}}
  write: {status: {executorState: {exec-1: COMPLETED}}}
  expect: lands
