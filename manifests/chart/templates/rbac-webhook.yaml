apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "fencepost.metadata" (dict "name" "fencepost-webhook" "namespace" .Release.Namespace) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "fencepost.metadata" (dict "name" "fencepost-webhook") | nindent 2 }}
rules:
- {apiGroups: [fencepost.dev], resources: [childguards, jobguards, statusguards], verbs: [get, list, watch]}
- {apiGroups: [fencepost.dev], resources: [childguards/status, jobguards/status, statusguards/status], verbs: [patch]}
- {apiGroups: [fencepost.dev], resources: [jobrecords], verbs: [get, list]}
- {apiGroups: [""], resources: [configmaps, namespaces], verbs: [get]}
- {apiGroups: [""], resources: [events], verbs: [create]}
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, delete]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [fencepost]
  verbs: [list, watch]
---
{{ include "fencepost.binding" (dict "root" . "kind" "ClusterRole" "name" "fencepost-webhook" "components" (list "webhook")) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "fencepost.metadata" (dict "name" "fencepost-webhook" "namespace" .Release.Namespace) | nindent 2 }}
rules:
- {apiGroups: [""], resources: [secrets], resourceNames: [fencepost-tls], verbs: [list, watch]}
- {apiGroups: [""], resources: [secrets], resourceNames: [fencepost-key], verbs: [get]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [fencepost-recovery], verbs: [create, patch]}
---
{{ include "fencepost.binding" (dict "root" . "kind" "Role" "name" "fencepost-webhook" "components" (list "webhook")) }}
