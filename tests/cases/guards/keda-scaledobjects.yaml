# The expected results are model-labelled, and are those under mode: Enforce.
kind: {statusSubresource: true}
cases:
- name: count-after-the-pause-was-lifted
  stored: {status: &running {conditions: [{type: Paused, status: "False"}]}}
  write: {status: {pausedReplicaCount: 0}}
  expect: conflict
- name: condition-after-the-pause-was-lifted
  stored: {status: *running}
  write: {status: &paused {conditions: [{type: Paused, status: "True"}]}}
  expect: conflict
- name: paused-at-a-count
  stored: {metadata: {annotations: {autoscaling.keda.sh/paused-replicas: "0"}}, status: *running}
  write: {status: {pausedReplicaCount: 0, conditions: [{type: Paused, status: "True"}]}}
  expect: lands
- name: paused-as-it-is
  stored: {metadata: {annotations: {autoscaling.keda.sh/paused: "true"}}, status: *running}
  write: {status: *paused}
  expect: lands
- name: paused-in-one-direction
  stored: {metadata: {annotations: {autoscaling.keda.sh/paused-scale-in: "true"}}, status: *running}
  write: {status: *paused}
  expect: lands
- name: resumed
  stored: {status: {pausedReplicaCount: 0, conditions: [{type: Paused, status: "True"}]}}
  write: {status: {pausedReplicaCount: null, conditions: [{type: Paused, status: "False"}]}}
  expect: lands
- name: other-news-before-it-has-resumed
  stored: {status: {pausedReplicaCount: 0, conditions: [{type: Paused, status: "True"}]}}
  write: {status: {hpaName: keda-hpa-web}}
  expect: lands
