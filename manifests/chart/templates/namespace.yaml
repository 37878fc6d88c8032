{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote .Release.Namespace }}
  labels:
    app.kubernetes.io/name: fencepost
    pod-security.kubernetes.io/enforce: {{ if .Values.webhook.hostNetwork }}privileged{{ else }}restricted{{ end }}
{{- end }}
