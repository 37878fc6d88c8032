# The expected results are model-labelled, and are those under mode: Enforce.
kind: {statusSubresource: true}
cases:
- name: revision-falls
  stored: {status: {revision: 4}}
  write: {status: {revision: 3}}
  expect: conflict
- name: revision-is-erased
  stored: {status: {revision: 1}}
  write: {status: {revision: null}}
  expect: conflict
- name: ready-for-an-older-spec
  generation: 3
  stored: {status: {conditions: [{type: Ready, status: "False", observedGeneration: 3}]}}
  write: {status: {conditions: [{type: Ready, status: "True", observedGeneration: 2}]}}
  expect: conflict
- name: issuance-ends
  generation: 2
  stored: {status: {revision: 3, failedIssuanceAttempts: 2, conditions: [{type: Ready, status: "True", observedGeneration: 2}, {type: Issuing, status: "True", observedGeneration: 2}]}}
  write: {status: {revision: 4, failedIssuanceAttempts: null, conditions: [{type: Ready, status: "True", observedGeneration: 2}]}}
  expect: lands
- name: reissue-starts-while-ready-lags
  generation: 3
  stored: {status: {conditions: [{type: Ready, status: "True", observedGeneration: 2}]}}
  write: {status: {conditions: [{type: Ready, status: "True", observedGeneration: 2}, {type: Issuing, status: "True", observedGeneration: 3}]}}
  expect: lands
- name: renewal-requested-by-hand
  generation: 2
  stored: {status: {conditions: [{type: Issuing, status: "False", observedGeneration: 2}]}}
  write: {status: {conditions: [{type: Issuing, status: "True"}]}}
  expect: lands
- name: status-restored-from-a-backup
  stored: {status: {}}
  write: {status: {revision: 9, conditions: [{type: Ready, status: "True", observedGeneration: 7}]}}
  expect: lands
- name: first-write-after-a-restore
  stored: {status: {revision: 9, conditions: [{type: Ready, status: "True", observedGeneration: 7}]}}
  write: {status: {conditions: [{type: Ready, status: "True", observedGeneration: 1}]}}
  expect: lands
