# The expected results are model-labelled, and are those under mode: Enforce.
cases:
- name: first-head
  owner: {}
  create: &head
    metadata:
      generateName: train-head-
      labels: {ray.io/node-type: head}
      ownerReferences: &owner [{apiVersion: ray.io/v1, kind: RayCluster, name: train, uid: "1", controller: true}]
  expect: lands
- name: second-head
  owner: {}
  children:
  - metadata: {name: train-head-x1, labels: {ray.io/node-type: head}, ownerReferences: *owner}
  create: *head
  expect: exists
- name: head-is-replaced-beside-its-workers
  owner: {}
  children:
  - metadata: {name: train-worker-x1, labels: {ray.io/node-type: worker}, ownerReferences: *owner}
  create: *head
  expect: lands
- name: worker
  owner: {}
  create:
    metadata: {generateName: train-worker-, labels: {ray.io/node-type: worker}, ownerReferences: *owner}
  expect: ignored
