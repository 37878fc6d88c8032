# The expected results are model-labelled, and are those under mode: Enforce.
kind: {statusSubresource: true}
cases:
- name: accepted-for-an-older-spec
  generation: 3
  stored: {status: {parents: [{parentRef: {name: web}, controllerName: a.example/gw, conditions: [{type: Accepted, status: "False", observedGeneration: 3}]}]}}
  write: {status: {parents: [{parentRef: {name: web}, controllerName: a.example/gw, conditions: [{type: Accepted, status: "True", observedGeneration: 2}]}]}}
  expect: conflict
- name: old-copy-of-another-controllers-entry
  generation: 3
  stored: {status: {parents: [{parentRef: {name: web}, controllerName: a.example/gw, conditions: [{type: Accepted, status: "True", observedGeneration: 2}]}, {parentRef: {name: mesh}, controllerName: b.example/gw, conditions: [{type: Accepted, status: "True", observedGeneration: 3}]}]}}
  write: {status: {parents: [{parentRef: {name: web}, controllerName: a.example/gw, conditions: [{type: Accepted, status: "True", observedGeneration: 3}]}, {parentRef: {name: mesh}, controllerName: b.example/gw, conditions: [{type: Accepted, status: "True", observedGeneration: 2}]}]}}
  expect: conflict
- name: one-controller-lags
  generation: 3
  stored: {status: {parents: [{parentRef: {name: web}, controllerName: a.example/gw, conditions: [{type: Accepted, status: "True", observedGeneration: 2}]}, {parentRef: {name: mesh}, controllerName: b.example/gw, conditions: [{type: Accepted, status: "True", observedGeneration: 1}]}]}}
  write: {status: {parents: [{parentRef: {name: web}, controllerName: a.example/gw, conditions: [{type: Accepted, status: "True", observedGeneration: 3}]}, {parentRef: {name: mesh}, controllerName: b.example/gw, conditions: [{type: Accepted, status: "True", observedGeneration: 1}]}]}}
  expect: lands
- name: parents-are-reordered
  generation: 3
  stored: {status: {parents: [{parentRef: {name: web}, controllerName: a.example/gw, conditions: [{type: Accepted, status: "True", observedGeneration: 3}]}, {parentRef: {name: mesh}, controllerName: a.example/gw, conditions: [{type: Accepted, status: "True", observedGeneration: 2}]}]}}
  write: {status: {parents: [{parentRef: {name: mesh}, controllerName: a.example/gw, conditions: [{type: Accepted, status: "True", observedGeneration: 2}]}, {parentRef: {name: web}, controllerName: a.example/gw, conditions: [{type: Accepted, status: "True", observedGeneration: 3}]}]}}
  expect: lands
- name: second-controller-on-the-same-parent
  generation: 3
  stored: {status: {parents: [{parentRef: {name: web}, controllerName: a.example/gw, conditions: [{type: Accepted, status: "True", observedGeneration: 3}]}]}}
  write: {status: {parents: [{parentRef: {name: web}, controllerName: b.example/gw, conditions: [{type: Accepted, status: "True", observedGeneration: 2}]}, {parentRef: {name: web}, controllerName: a.example/gw, conditions: [{type: Accepted, status: "True", observedGeneration: 3}]}]}}
  expect: lands
- name: route-is-detached
  generation: 3
  stored: {status: {parents: [{parentRef: {name: web}, controllerName: a.example/gw, conditions: [{type: Accepted, status: "True", observedGeneration: 2}]}]}}
  write: {status: {parents: []}}
  expect: lands
- name: condition-is-removed
  generation: 3
  stored: {status: {parents: [{parentRef: {name: web}, controllerName: a.example/gw, conditions: [{type: Accepted, status: "True", observedGeneration: 2}, {type: PartiallyInvalid, status: "True", observedGeneration: 2}]}]}}
  write: {status: {parents: [{parentRef: {name: web}, controllerName: a.example/gw, conditions: [{type: Accepted, status: "True", observedGeneration: 3}]}]}}
  expect: lands
- name: condition-leaves-out-its-generation
  generation: 3
  stored: {status: {parents: [{parentRef: {name: web}, controllerName: a.example/gw, conditions: [{type: Accepted, status: "True", observedGeneration: 2}]}]}}
  write: {status: {parents: [{parentRef: {name: web}, controllerName: a.example/gw, conditions: [{type: Accepted, status: "False"}]}]}}
  expect: lands
- name: status-restored-from-a-backup
  stored: {status: {parents: []}}
  write: {status: {parents: [{parentRef: {name: web}, controllerName: a.example/gw, conditions: [{type: Accepted, status: "True", observedGeneration: 7}]}]}}
  expect: lands
- name: first-write-after-a-restore
  stored: {status: {parents: [{parentRef: {name: web}, controllerName: a.example/gw, conditions: [{type: Accepted, status: "True", observedGeneration: 7}]}]}}
  write: {status: {parents: [{parentRef: {name: web}, controllerName: a.example/gw, conditions: [{type: Accepted, status: "True", observedGeneration: 1}]}]}}
  expect: lands
