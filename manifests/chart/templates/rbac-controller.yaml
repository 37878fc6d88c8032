apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "fencepost.metadata" (dict "name" "fencepost-controller" "namespace" .Release.Namespace) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "fencepost.metadata" (dict "name" "fencepost-controller") | nindent 2 }}
rules:
- {apiGroups: [fencepost.dev], resources: [childguards, jobguards, statusguards], verbs: [get, list, watch]}
- {apiGroups: [fencepost.dev], resources: [childguards/status, jobguards/status, statusguards/status], verbs: [patch]}
- {apiGroups: [fencepost.dev], resources: [jobrecords], verbs: [get, list, watch, create, delete]}
- {apiGroups: [fencepost.dev], resources: [jobrecords/status], verbs: [update]}
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, patch, delete]}
- {apiGroups: [batch], resources: [jobs/status], verbs: [patch]}
- {apiGroups: [""], resources: [pods], verbs: [list]}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create]}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch]}
# A change to one of these may take away a right that a guard needs.
- {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings, clusterroles], verbs: [list, watch]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
- {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [list, watch]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [fencepost]
  verbs: [get, list, watch, patch]
{{- if .Values.openReports.enabled }}
- {apiGroups: [openreports.io], resources: [clusterreports], verbs: [get, create, update]}
{{- end }}
---
{{ include "fencepost.binding" (dict "root" . "kind" "ClusterRole" "name" "fencepost-controller" "components" (list "controller")) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "fencepost.metadata" (dict "name" "fencepost-controller" "namespace" .Release.Namespace) | nindent 2 }}
rules:
- {apiGroups: [""], resources: [secrets], resourceNames: [fencepost-key, fencepost-tls], verbs: [get, list, watch, update]}
# RBAC cannot limit a create by name.
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [fencepost-recovery], verbs: [get, list, watch]}
---
{{ include "fencepost.binding" (dict "root" . "kind" "Role" "name" "fencepost-controller" "components" (list "controller")) }}
