# What ChildGuards and `read-from` may read. Kubernetes fills in the rules of every ClusterRole that has the label.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "fencepost.metadata" (dict "name" "fencepost-reader") | nindent 2 }}
aggregationRule:
  clusterRoleSelectors:
  - matchLabels: {fencepost.dev/aggregate-to-reader: "true"}
---
{{ include "fencepost.binding" (dict "root" . "kind" "ClusterRole" "name" "fencepost-reader" "components" (list "webhook")) }}
{{- if or .Values.rbac.owners .Values.rbac.children }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "fencepost.metadata" (dict "name" "fencepost-reader-values" "labels" (dict "fencepost.dev/aggregate-to-reader" "true")) | nindent 2 }}
rules:
{{- range $verb, $resources := dict "get" .Values.rbac.owners "list" .Values.rbac.children }}
{{- range $resources }}
- {apiGroups: [{{ .group | default "" | quote }}], resources: [{{ quote .resource }}], verbs: [{{ $verb }}]}
{{- end }}
{{- end }}
{{- end }}
