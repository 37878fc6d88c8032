{{- if .Values.rbac.pinning }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "fencepost.metadata" (dict "name" "fencepost-pinning") | nindent 2 }}
rules:
- {apiGroups: [""], resources: [configmaps], verbs: [create]}
---
{{ include "fencepost.binding" (dict "root" . "kind" "ClusterRole" "name" "fencepost-pinning" "components" (list "controller")) }}
{{- end }}
