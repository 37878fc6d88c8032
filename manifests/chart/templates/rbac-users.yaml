apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "fencepost.metadata" (dict "name" "fencepost-view" "labels" (dict "rbac.authorization.k8s.io/aggregate-to-view" "true")) | nindent 2 }}
rules:
- {apiGroups: [fencepost.dev], resources: [childguards, jobguards, jobrecords, statusguards], verbs: [get, list, watch]}
---
# Part of `admin` but not of `edit`, so that the right to create Jobs is not the right to approve them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "fencepost.metadata" (dict "name" "fencepost-admin" "labels" (dict "rbac.authorization.k8s.io/aggregate-to-admin" "true")) | nindent 2 }}
rules:
- {apiGroups: [fencepost.dev], resources: [jobrecords], verbs: [get, list, watch, create, patch, update, delete]}
