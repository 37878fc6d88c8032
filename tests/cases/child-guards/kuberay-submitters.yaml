# The expected results are model-labelled, and are those under mode: Enforce.
cases:
- name: job-is-submitted
  owner: {status: {jobDeploymentStatus: Initializing}}
  create: &submitter
    metadata:
      name: train
      ownerReferences: [{apiVersion: ray.io/v1, kind: RayJob, name: train, uid: "1", controller: true}]
  expect: lands
- name: suspended-job-is-submitted
  owner: {status: {jobDeploymentStatus: Suspended}}
  create: *submitter
  expect: conflict
- name: resumed-job-is-submitted-to-its-old-cluster
  owner: {status: {}}
  create: *submitter
  expect: conflict
- name: clean-up-job-of-a-cluster
  create:
    metadata:
      name: train-a-redis-cleanup
      ownerReferences: [{apiVersion: ray.io/v1, kind: RayCluster, name: train-a, uid: "2", controller: true}]
  expect: ignored
