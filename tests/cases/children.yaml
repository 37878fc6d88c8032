# Cases for ChildGuard. `fencepost check` runs them, and so does a test against the real API server.
# docs/enforcing.md gives the format. Each guard judges the ConfigMaps of Widgets that `operator` writes.
- name: keep-refuses-a-delete-while-the-owner-lives
  rules: &keep [{name: in-use, keep: {}}]
  guard: &by-label {owner: {label: db}}
  owner: {}
  delete: &volume {metadata: {name: data-1, labels: {db: db}}}
  expect: conflict
- {name: keep-lets-an-orphan-go, rules: *keep, guard: *by-label, delete: *volume, expect: lands}
- name: keep-lets-go-of-a-child-whose-owner-is-being-deleted
  rules: *keep
  guard: *by-label
  owner: &deleting {metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}}
  delete: *volume
  expect: lands
- name: keep-refuses-an-ordinal-that-is-in-use
  rules: &ordinal
  - name: in-use
    keep: {}
    when: [{path: /metadata/name/@ordinal, operator: LessThan, valueFrom: {path: /spec/replicas, of: Owner}}]
  guard: *by-label
  owner: {spec: {replicas: 2}}
  delete: *volume
  expect: conflict
- {name: keep-allows-a-scale-down, rules: *ordinal, guard: *by-label, owner: {spec: {replicas: 1}}, delete: *volume, expect: lands}
- {name: a-warning-stops-nothing, rules: [{name: a, keep: {}, action: Warn}], guard: *by-label, owner: {}, delete: *volume, expect: lands}

- {name: another-writer, rules: *keep, guard: *by-label, owner: {}, user: alice, delete: *volume, expect: ignored}
- {name: no-owner-named, rules: *keep, owner: {}, delete: *volume, expect: ignored}
- {name: no-rule-for-a-create, rules: *keep, guard: *by-label, owner: {}, create: *volume, expect: ignored}
- name: not-selected
  rules: *keep
  guard: {owner: {label: db}, objectSelector: {matchLabels: {kept: "true"}}}
  owner: {}
  delete: *volume
  expect: ignored
- name: exempt
  rules: *keep
  guard: {owner: {label: db}, exempt: {users: [operator]}}
  owner: {}
  user: operator
  delete: *volume
  expect: ignored
- name: a-member-of-a-group-is-judged
  rules: *keep
  guard: {owner: {label: db}, writers: {groups: [operators]}}
  owner: {}
  user: alice
  groups: [operators]
  delete: *volume
  expect: conflict

- name: needs-owner-allows-a-child-of-a-live-owner
  rules: &needs [{name: owned, needsOwner: {}}]
  owner: {}
  create: &step
    metadata:
      generateName: step-
      labels: {step: build}
      ownerReferences: &owned [{apiVersion: example.com/v1, kind: Widget, name: db, uid: first}]
  expect: lands
- {name: needs-owner-gone, rules: *needs, create: *step, expect: conflict}
- {name: needs-owner-replaced, rules: *needs, owner: {metadata: {uid: second}}, create: *step, expect: conflict}
- {name: needs-owner-being-deleted, rules: *needs, owner: *deleting, create: *step, expect: conflict}

- name: forbid-refuses-a-child-of-a-finished-owner
  rules: &over [{name: over, forbid: {}, when: [{path: /status/phase, of: Owner, operator: In, values: [Succeeded]}]}]
  owner: {status: {phase: Succeeded}}
  create: *step
  expect: conflict
- {name: forbid-allows-a-child-of-a-running-owner, rules: *over, owner: {status: {phase: Running}}, create: *step, expect: lands}
- name: a-deploy-tool-gets-no-conflict
  rules: *over
  owner: {status: {phase: Succeeded}}
  create: {metadata: {name: late, ownerReferences: *owned, managedFields: [{manager: helm}]}, data: {a: b}}
  expect: forbidden

- name: unique-refuses-a-second-child
  rules: &unique [{name: once, unique: {by: [/metadata/labels/step]}}]
  owner: {}
  children: [{metadata: {name: step-a, labels: {step: build}, ownerReferences: *owned}}]
  create: *step
  expect: exists
- name: unique-allows-another-key
  rules: *unique
  owner: {}
  children: [{metadata: {name: step-a, labels: {step: test}, ownerReferences: *owned}}]
  create: *step
  expect: lands

- name: an-update-may-not-leave-the-owners-value
  rules: &follows
  - name: stays-as-asked
    forbid: {operations: [Update]}
    when:
    - {path: /data/size, operator: Changed}
    - {path: /data/size, of: Old, operator: Equals, valueFrom: {path: /spec/size, of: Owner}}
  guard: *by-label
  owner: {spec: {size: 2048Mi}}
  stored: &sized {metadata: {name: config, labels: {db: db}}, data: {size: 2Gi}}
  update: {data: {size: 1Gi}}
  expect: conflict
- {name: an-update-may-follow-the-owner, rules: *follows, guard: *by-label, owner: {spec: {size: 1Gi}}, stored: *sized, update: {data: {size: 1Gi}}, expect: lands}
- {name: another-spelling-is-no-change, rules: *follows, guard: *by-label, owner: {spec: {size: 2Gi}}, stored: *sized, update: {data: {size: 2048Mi}}, expect: lands}
- {name: an-update-of-something-else, rules: *follows, guard: *by-label, owner: {spec: {size: 2Gi}}, stored: *sized, update: {data: {other: a}}, expect: ignored}
- {name: a-rule-for-updates-ignores-a-create, rules: *follows, guard: *by-label, owner: {spec: {size: 2Gi}}, create: *sized, expect: ignored}
- name: one-rule-forbids-a-create-and-an-update
  rules: [{name: not-below, forbid: {operations: [Create, Update]}, when: [{path: /data/size, operator: LessThan, valueFrom: {path: /spec/size, of: Owner}}]}]
  guard: *by-label
  owner: {spec: {size: 3Gi}}
  create: *sized
  expect: conflict
