# The expected results are model-labelled, and are those under mode: Enforce.
kind: {statusSubresource: true}
cases:
- name: result-for-an-older-spec
  generation: 5
  stored: {status: {observedGeneration: 5}}
  write: {status: {observedGeneration: 4}}
  expect: conflict
- name: status-of-a-deleted-namesake
  stored: {status: {observedGeneration: 1}}
  write: {status: {observedGeneration: 7}}
  expect: conflict
- name: first-reconcile
  stored: {status: {observedGeneration: -1}}
  write: {status: {observedGeneration: 1}}
  expect: lands
- name: progress-before-the-first-result
  stored: {status: {observedGeneration: -1}}
  write: {status: {conditions: [{type: Ready, status: "Unknown", observedGeneration: 1}]}}
  expect: lands
- name: progress-on-a-new-spec
  generation: 5
  stored: {status: {observedGeneration: 4}}
  write: {status: {conditions: [{type: Reconciling, status: "True", observedGeneration: 5}]}}
  expect: lands
- name: spec-changes-during-a-reconcile
  generation: 5
  stored: {status: {observedGeneration: 3}}
  write: {status: {observedGeneration: 4}}
  expect: lands
- name: status-restored-from-a-backup
  stored: {status: {observedGeneration: -1}}
  write: {status: {observedGeneration: 7}}
  expect: lands
- name: status-restored-where-none-was-stored
  stored: {status: {}}
  write: {status: {observedGeneration: 7}}
  expect: lands
- name: first-write-after-a-restore
  stored: {status: {observedGeneration: 7}}
  write: {status: {observedGeneration: 1}}
  expect: lands
- name: attempt-on-an-older-spec
  generation: 5
  stored: {status: {observedGeneration: 3, lastAttemptedGeneration: 5}}
  write: {status: {lastAttemptedGeneration: 4}}
  expect: conflict
- name: new-spec-resets-the-failures
  generation: 5
  stored: {status: {observedGeneration: 4, lastAttemptedGeneration: 4, failures: 3, upgradeFailures: 3}}
  write: {status: {lastAttemptedGeneration: 5, failures: null, upgradeFailures: null}}
  expect: lands
- name: attempt-restored-from-a-backup
  stored: {status: {observedGeneration: -1}}
  write: {status: {observedGeneration: 7, lastAttemptedGeneration: 7}}
  expect: lands
- name: first-attempt-after-a-restore
  stored: {status: {observedGeneration: 7, lastAttemptedGeneration: 7}}
  write: {status: {lastAttemptedGeneration: 1}}
  expect: lands
