# The expected results are model-labelled, and are those under mode: Enforce.
cases:
- name: scaled-as-asked
  owner: {spec: {replicas: 2}}
  stored: &set
    metadata:
      name: workers-6mnpm
      annotations: {machinedeployment.clusters.x-k8s.io/desired-replicas: "3"}
      ownerReferences: [{apiVersion: cluster.x-k8s.io/v1, kind: MachineDeployment, name: workers, uid: "1", controller: true}]
    spec: {replicas: 3}
  update: &two {metadata: {annotations: {machinedeployment.clusters.x-k8s.io/desired-replicas: "2"}}, spec: {replicas: 2}}
  expect: lands
- name: step-of-a-rollout
  owner: {spec: {replicas: 3}}
  stored: *set
  update: {spec: {replicas: 2}}
  expect: ignored
- name: scaled-back-to-an-old-number
  owner: {spec: {replicas: 3}}
  stored: *set
  update: *two
  expect: conflict
