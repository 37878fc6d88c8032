apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "fencepost.metadata" (dict "name" "fencepost-controller" "namespace" .Release.Namespace) | nindent 2 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels:
      {{- include "fencepost.selector" "controller" | nindent 6 }}
  template:
    {{- include "fencepost.pod" (dict "root" . "component" "controller" "healthPort" 8080) | nindent 4 }}
        args:
        - controller
        - --ca-overlap={{ .Values.certificates.caOverlap }}
        {{- if ne .Values.certificates.issuer "Controller" }}
        - --ca-secret=fencepost-tls
        {{- end }}
        {{- if .Values.openReports.enabled }}
        - --open-reports
        {{- end }}
