{{- if .Values.rbac.secrets }}
{{- range $component, $verbs := dict "webhook" "[get, list]" "controller" "[get, list, watch]" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "fencepost.metadata" (dict "name" (printf "fencepost-%s-secrets" $component)) | nindent 2 }}
rules:
- {apiGroups: [""], resources: [secrets], verbs: {{ $verbs }}}
---
{{ include "fencepost.binding" (dict "root" $ "kind" "ClusterRole" "name" (printf "fencepost-%s-secrets" $component) "components" (list $component)) }}
{{- end }}
{{- end }}
