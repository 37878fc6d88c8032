{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote .Release.Namespace }}
  labels:
    app.kubernetes.io/name: fencepost
    pod-security.kubernetes.io/enforce: restricted
{{- end }}
