# The expected results are model-labelled, and are those under mode: Enforce.
cases:
- name: first-cluster
  owner: {status: {jobDeploymentStatus: Initializing, rayClusterName: train-a}}
  create: &cluster
    metadata:
      name: train-a
      ownerReferences: [{apiVersion: ray.io/v1, kind: RayJob, name: train, uid: "1", controller: true}]
  expect: lands
- name: lost-cluster-is-replaced
  owner: {status: {jobDeploymentStatus: Running, rayClusterName: train-a}}
  create: *cluster
  expect: lands
- name: cluster-of-an-earlier-attempt
  owner: {status: {jobDeploymentStatus: Initializing, rayClusterName: train-b}}
  create: *cluster
  expect: conflict
- name: cluster-of-a-suspended-job
  owner: {status: {jobDeploymentStatus: Suspended}}
  create: *cluster
  expect: conflict
- name: cluster-of-a-finished-job
  owner: {status: {jobDeploymentStatus: Complete, rayClusterName: train-a}}
  create: *cluster
  expect: conflict
- name: cluster-of-a-service
  create:
    metadata:
      name: serve-a
      ownerReferences: [{apiVersion: ray.io/v1, kind: RayService, name: serve, uid: "2", controller: true}]
  expect: ignored
