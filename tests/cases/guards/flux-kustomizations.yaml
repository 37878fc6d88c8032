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
- name: paused-leader-takes-the-revision-back
  stored: {status: {lastAttemptedRevision: "main@sha1:ccc", lastAppliedRevision: "main@sha1:ccc"}}
  write: {status: {lastAppliedRevision: "main@sha1:bbb"}}
  expect: conflict
- name: first-result-after-another-revision-was-attempted
  stored: {status: {lastAttemptedRevision: "main@sha1:bbb"}}
  write: {status: {lastAppliedRevision: "main@sha1:aaa"}}
  expect: conflict
- name: new-revision-is-attempted
  stored: {status: {lastAttemptedRevision: "main@sha1:aaa", lastAppliedRevision: "main@sha1:aaa"}}
  write: {status: {lastAttemptedRevision: "main@sha1:bbb"}}
  expect: lands
- name: source-goes-back-to-an-older-commit
  generation: 2
  stored: {status: {observedGeneration: 2, lastAttemptedRevision: "main@sha1:aaa", lastAppliedRevision: "main@sha1:bbb"}}
  write: {status: {lastAppliedRevision: "main@sha1:aaa"}}
  expect: lands
- name: failing-status-restored-from-a-backup
  stored: {status: {observedGeneration: -1}}
  write: {status: {observedGeneration: 7, lastAttemptedRevision: "main@sha1:bbb", lastAppliedRevision: "main@sha1:aaa"}}
  expect: lands
- name: revisions-cleared-by-hand
  stored: {status: {lastAttemptedRevision: "main@sha1:aaa", lastAppliedRevision: "main@sha1:aaa"}}
  write: {status: {lastAttemptedRevision: null, lastAppliedRevision: null}}
  expect: lands
