# The expected results are model-labelled, and are those under mode: Enforce.
kind: {statusSubresource: true}
cases:
- name: status-for-an-older-spec
  generation: 2
  stored: {status: {replicas: 2, conditions: &second [{type: Available, status: "True", observedGeneration: 2}]}}
  write: {status: {replicas: 4, conditions: &first [{type: Available, status: "True", observedGeneration: 1}]}}
  expect: conflict
- name: first-status
  stored: {status: {}}
  write: {status: {replicas: 0, conditions: *first}}
  expect: lands
- name: spec-changes-during-a-refresh
  generation: 3
  stored: {status: {conditions: *first}}
  write: {status: {conditions: *second}}
  expect: lands
- name: more-replicas-are-available
  generation: 2
  stored: {status: {availableReplicas: 1, conditions: *second}}
  write: {status: {availableReplicas: 2, conditions: *second}}
  expect: lands
