# An operator cannot delete a volume that the live database still uses, however old its cache is. It needs no change.
# A scale-down goes through, and so does the clean-up of a database that is being deleted.
#
# Fencepost needs the right to get the owner: see the Helm value rbac.owners, and docs/how-to-volumes.md.
apiVersion: fencepost.dev/v1alpha1
kind: ChildGuard
metadata:
  name: database-volumes
spec:
  target: {group: "", resource: persistentvolumeclaims}
  owner:
    group: example.com
    resource: widgets
    label: example.com/database  # a StatefulSet's claims have its labels, but by default no ownerReference
  writers:
    users: ["system:serviceaccount:databases:operator"]
  mode: Enforce
  rules:
  - name: volume-in-use
    keep: {}
    when:  # data-db-2 is in use while the database has more than 2 replicas
    - {path: /metadata/name/@ordinal, operator: LessThan, valueFrom: {path: /spec/replicas, of: Owner}}
