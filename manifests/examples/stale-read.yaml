# These guards show a pattern. They are not known to fix any particular operator.
#
# A generated password is never replaced from a stale cache. This needs no change to the operator.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: generated-secrets
spec:
  target: {group: "", resource: secrets}
  mode: Enforce
  objectSelector:
    matchLabels: {example.com/generated: "true"}
  denyAs: Conflict  # so that the operator's own retry reads the Secret again
  rules:
  - name: made-once
    freeze: {path: /data/password, allow: [Add]}
---
# A status that was worked out from an old copy of a Secret does not land. This guard does nothing until the operator
# names what it read in the annotation fencepost.dev/read-from. Naming a Secret needs Fencepost's opt-in access to them.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: fresh-reads
spec:
  target: {group: example.com, resource: widgets}
  mode: Enforce
  rules:
  - name: fresh
    fence: {}
