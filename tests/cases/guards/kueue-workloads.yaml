# The expected results are model-labelled, and are those under mode: Enforce.
kind: {statusSubresource: true}
cases:
- name: admission-for-an-older-spec
  generation: 3
  stored: {status: {conditions: [{type: QuotaReserved, status: "False"}]}}
  write: {metadata: {generation: 2}, status: {admission: {clusterQueue: main}, conditions: [{type: QuotaReserved, status: "True"}]}}
  expect: conflict
- name: admission-of-a-deleted-namesake
  stored: {status: {conditions: [{type: QuotaReserved, status: "False"}]}}
  write: {metadata: {uid: 11111111-2222-3333-4444-555555555555}, status: {conditions: [{type: QuotaReserved, status: "True"}]}}
  expect: conflict
- name: preemption-erases-finished
  stored: {status: {conditions: [{type: QuotaReserved, status: "True"}, {type: Finished, status: "True"}]}}
  write: {metadata: {generation: 1}, status: {conditions: [{type: QuotaReserved, status: "True"}, {type: Evicted, status: "True"}]}}
  expect: conflict
- name: admission-for-the-current-spec
  generation: 3
  stored: {status: {conditions: [{type: QuotaReserved, status: "False"}]}}
  write: {metadata: {generation: 3}, status: {admission: {clusterQueue: main}, conditions: [{type: QuotaReserved, status: "True"}]}}
  expect: lands
- name: workload-finishes
  stored: {status: {conditions: [{type: QuotaReserved, status: "True"}]}}
  write: {status: {conditions: [{type: QuotaReserved, status: "True"}, {type: Finished, status: "True"}]}}
  expect: lands
- name: eviction-frees-the-quota
  stored: {status: {admission: {clusterQueue: main}, conditions: [{type: QuotaReserved, status: "True"}]}}
  write: {status: {admission: null, conditions: [{type: QuotaReserved, status: "False"}, {type: Evicted, status: "True"}]}}
  expect: lands
- name: counters-are-reset
  generation: 2
  stored: {status: {requeueState: {count: 5}, accumulatedPastExecutionTimeSeconds: 60}}
  write: {metadata: {generation: 2}, status: {requeueState: null, accumulatedPastExecutionTimeSeconds: null}}
  expect: lands
