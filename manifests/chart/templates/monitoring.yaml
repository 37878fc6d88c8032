{{- if .Values.monitoring.enabled }}
{{- $metadata := include "fencepost.metadata" (dict "name" "fencepost" "namespace" .Release.Namespace "labels" .Values.monitoring.labels) }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: fencepost}
  podMetricsEndpoints:
  - port: health
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- $metadata | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "fencepost.metadata" (dict "name" "fencepost-dashboard" "namespace" .Release.Namespace "labels" (dict "grafana_dashboard" "1")) | nindent 2 }}
data:
  fencepost.json: {{ .Files.Get "files/dashboard.json" | fromJson | toJson | quote }}
{{- end }}
