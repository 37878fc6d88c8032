# Stops Argo CD from syncing to a path or a revision that the Application no longer has, and from recording a comparison with
# one. The controller decides from its cache, and puts the operation onto a freshly read object. So if it restarts with a
# cache that is behind, it deploys the old source and prunes what only the new one has.
#
# Allows any edit of the spec, and a sync or a rollback to any source that a person starts. An Application with `sources` or
# a `sourceHydrator` is not judged, nor is an edit of the source's other fields.
#
# A wrong comparison is dropped, and the rest of its write lands. `argocd admin import`, or a manifest that still has an exported
# status, sends an old comparison with a spec that is meant.
#
# Keep `denyAs: Forbidden`. After a 409, the controller sends the same operation again, at once and for ever.
#
# Tried with the application controller of argoproj/argo-cd v3.5.1. See autoSync and persistAppStatus in
# controller/appcontroller.go, and SetAppOperation in util/argo/argo.go there.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: argo-cd-applications
spec:
  target: {group: argoproj.io, resource: applications}
  mode: Warn
  denyAs: Forbidden
  rules:
  - name: syncs-this-path
    require: {path: /operation/sync/source/path, operator: Equals, valueFrom: {path: /spec/source/path}}
    when:
    - {path: /operation/initiatedBy/automated, operator: In, values: ["true"]}
    - {path: /operation/sync/source/path, operator: Changed}
    - {path: /operation/sync/source/path, operator: Exists}
    unless: &other-sources
    - {path: /spec/sources, operator: Exists}
    - {path: /spec/sourceHydrator, operator: Exists}
  - name: syncs-this-revision
    require: {path: /operation/sync/source/targetRevision, operator: Equals, valueFrom: {path: /spec/source/targetRevision}}
    when:
    - {path: /operation/initiatedBy/automated, operator: In, values: ["true"]}
    - {path: /operation/sync/source/targetRevision, operator: Changed}
    - {path: /operation/sync/source/targetRevision, operator: Exists}
    unless: *other-sources
  - name: compared-to-this-path
    require: {path: /status/sync/comparedTo/source/path, operator: Equals, valueFrom: {path: /spec/source/path}}
    when:
    - {path: /status/sync/comparedTo/source/path, operator: Changed}
    - {path: /status/sync/comparedTo/source/path, operator: Exists}
    unless: *other-sources
    action: Drop
  - name: compared-to-this-revision
    require:
      path: /status/sync/comparedTo/source/targetRevision
      operator: Equals
      valueFrom: {path: /spec/source/targetRevision}
    when:
    - {path: /status/sync/comparedTo/source/targetRevision, operator: Changed}
    - {path: /status/sync/comparedTo/source/targetRevision, operator: Exists}
    unless: *other-sources
    action: Drop
