# The expected results are model-labelled, and are those under mode: Enforce.
cases:
- name: first-revision
  owner: {spec: {replicas: 5}}
  create: &set
    metadata:
      name: web-854b969787
      annotations: {rollout.argoproj.io/desired-replicas: "5"}
      ownerReferences: [{apiVersion: argoproj.io/v1, kind: Rollout, name: web, uid: "1", controller: true}]
    spec: {replicas: 5}
  expect: lands
- name: revision-of-a-deleted-rollout
  owner: null
  create: *set
  expect: conflict
- name: scaled-as-asked
  owner: {spec: {replicas: 2}}
  stored: *set
  update: &two {metadata: {annotations: {rollout.argoproj.io/desired-replicas: "2"}}, spec: {replicas: 2}}
  expect: lands
- name: step-of-a-canary
  owner: {spec: {replicas: 5}}
  stored: *set
  update: {spec: {replicas: 4}}
  expect: ignored
- name: scaled-back-to-an-old-number
  owner: {spec: {replicas: 5}}
  stored: *set
  update: *two
  expect: conflict
