# The expected results are model-labelled, and are those under mode: Enforce.
cases:
- name: first-shard
  owner: {spec: {replicas: 2}}
  create: &set
    metadata:
      name: prometheus-main
      ownerReferences: [{apiVersion: monitoring.coreos.com/v1, kind: Prometheus, name: main, uid: "1", controller: true}]
    spec: {replicas: 2}
  expect: lands
- name: shard-of-a-deleted-prometheus
  owner: null
  create: *set
  expect: conflict
- name: scaled-as-asked
  owner: {spec: {replicas: 1}}
  stored: *set
  update: {spec: {replicas: 1}}
  expect: lands
- name: scaled-to-the-default
  owner: {spec: {}}
  stored: *set
  update: {spec: {replicas: 1}}
  expect: lands
- name: scaled-back-to-an-old-number
  owner: {spec: {replicas: 2}}
  stored: *set
  update: {spec: {replicas: 1}}
  expect: conflict
