# The expected results are model-labelled, and are those under mode: Enforce.
cases:
- name: rules
  owner: {}
  create: &rules
    metadata:
      name: prometheus-main-rulefiles-0
      ownerReferences: [{apiVersion: monitoring.coreos.com/v1, kind: Prometheus, name: main, uid: "1", controller: true}]
  expect: lands
- name: rules-of-a-deleted-prometheus
  owner: null
  create: *rules
  expect: conflict
