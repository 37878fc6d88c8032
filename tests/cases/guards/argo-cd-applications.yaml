# The expected results are model-labelled, and are those under mode: Enforce.
kind: {statusSubresource: false}
cases:
- name: comparison-with-an-old-path
  stored: &current {spec: {source: &b {path: b, targetRevision: v2}}, status: {sync: {comparedTo: {source: *b}}}}
  write: {status: {sync: {comparedTo: {source: {path: a}}}}}
  expect: unchanged
- name: comparison-with-an-old-revision
  stored: *current
  write: {status: {sync: {comparedTo: {source: {targetRevision: v1}}}}}
  expect: unchanged
- name: backup-is-imported-with-an-old-comparison
  stored: *current
  write: {spec: {source: {targetRevision: v3}}, status: {sync: {comparedTo: {source: {targetRevision: v1}}}}}
  expect: {spec: {source: {targetRevision: v3}}}
- name: automatic-sync-to-an-old-path
  stored: *current
  write: {operation: {initiatedBy: {automated: true}, sync: {source: {path: a, targetRevision: v2}}}}
  expect: forbidden
- name: automatic-sync-to-an-old-revision
  stored: *current
  write: {operation: {initiatedBy: {automated: true}, sync: {source: {path: b, targetRevision: v1}}}}
  expect: forbidden
- name: automatic-sync
  stored: *current
  write: {operation: &automatic {initiatedBy: {automated: true}, sync: {source: *b}}}
  expect: lands
- name: rollback-by-a-person
  stored: *current
  write: {operation: {initiatedBy: {username: admin}, sync: {source: {path: a, targetRevision: v1}}}}
  expect: lands
- name: source-is-edited-during-a-sync
  stored: {spec: {source: *b}, operation: *automatic}
  write: {spec: {source: {path: c}}}
  expect: lands
- name: source-is-edited
  stored: *current
  write: {spec: {source: {path: c, targetRevision: v3}}}
  expect: lands
- name: comparison-with-the-new-source
  stored: &edited {spec: {source: *b}, status: {sync: {comparedTo: {source: {path: a, targetRevision: v1}}}}}
  write: {status: {sync: {comparedTo: {source: *b}}}}
  expect: lands
- name: health-changes-before-the-next-comparison
  stored: *edited
  write: {status: {health: {status: Degraded}}}
  expect: lands
- name: hydrated-source
  stored: {spec: {sourceHydrator: {syncSource: {path: b}}}, status: {}}
  write: {status: {sync: {comparedTo: {source: *b}}}}
  expect: lands
- name: several-sources
  stored: {spec: {source: {path: a, targetRevision: v1}, sources: [*b]}, status: {}}
  write: {status: {sync: {comparedTo: {source: *b}}}}
  expect: lands
