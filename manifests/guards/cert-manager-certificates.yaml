# Stops the revision from falling, and a condition from going back to an older spec. By default cert-manager writes
# with a resourceVersion and this is a backstop. With its ServerSideApply feature gate it sends no resourceVersion,
# generation or UID, so a stale write lands and `fence` would see nothing.
#
# Allows removing the Issuing condition after an issuance, setting a condition by hand without a generation, and
# restoring a backed-up status onto a new object. Failure counts and validity times fall in normal use and are not
# judged.
#
# It does not make two active replicas safe. One that lags deletes the private key of an issuance in progress, which a
# self-signed issuer then fails, and the next attempt is an hour later. Keep leader election on.
#
# Written from cert-manager/cert-manager v1.21.1: the issuing, readiness, trigger and keymanager controllers in
# pkg/controller/certificates, pkg/api/util/conditions.go and deploy/crds/cert-manager.io_certificates.yaml.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: cert-manager-certificates
spec:
  target: {group: cert-manager.io, resource: certificates}
  mode: Warn
  rules:
  - name: revision-never-falls
    monotonic: {path: /status/revision}
  - name: conditions-not-older
    generation:
      path: /status/conditions/(type)/observedGeneration
      allowMissing: true
