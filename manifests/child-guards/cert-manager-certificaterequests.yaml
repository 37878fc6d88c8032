# Stops a controller with a stale cache from asking the issuer for a certificate that nobody will use. A request's name
# ends in its revision, but that stops a repeat only until the first request is deleted, and by default only the latest
# is kept. The ServerSideApply feature gate makes no difference, since a create has no resourceVersion.
#
# Allows the request for the next revision, as often as a failure or an edit replaces it. Requests that no Certificate
# owns, and those of other writers such as a restore, are not judged.
#
# Change the writer if cert-manager has another namespace or service account. Fencepost needs `get` on the owner: give
# Helm `rbac.owners: [{group: cert-manager.io, resource: certificates}]`.
#
# Written from cert-manager/cert-manager v1.21.1: the requestmanager and revisionmanager controllers in
# pkg/controller/certificates.
apiVersion: fencepost.dev/v1alpha1
kind: ChildGuard
metadata:
  name: cert-manager-certificaterequests
spec:
  target: {group: cert-manager.io, resource: certificaterequests}
  owner: {group: cert-manager.io, resource: certificates}
  writers: {users: ["system:serviceaccount:cert-manager:cert-manager"]}
  mode: Warn
  # Every request calls the webhook, and Fencepost's own certificate may be waiting for one.
  failurePolicy: Ignore
  rules:
  - name: revision-already-issued
    forbid: {}
    when:
    - {path: /status/revision, of: Owner, operator: Exists}
    - {path: /metadata/annotations/cert-manager.io~1certificate-revision, operator: Exists}
    unless:
    - path: /metadata/annotations/cert-manager.io~1certificate-revision
      operator: GreaterThan
      valueFrom: {path: /status/revision, of: Owner}
  - name: only-while-issuing
    forbid: {}
    when:
    - {path: /status/conditions/(type=Issuing)/status, of: Owner, operator: NotIn, values: ["True"]}
