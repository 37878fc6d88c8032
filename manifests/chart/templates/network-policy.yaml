{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "fencepost.metadata" (dict "name" "fencepost" "namespace" .Release.Namespace) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: fencepost}
  policyTypes: [Ingress]
  ingress:
  {{- /* The default ports stay open: the controller has 8080, and old pods have 10250 while the port changes. */}}
  {{- $port := include "fencepost.port" . }}
  {{- $healthPort := include "fencepost.healthPort" . }}
  - ports: [{port: 8080, protocol: TCP}{{ if ne $healthPort "8080" }}, {port: {{ $healthPort }}, protocol: TCP}{{ end }}]
  - ports: [{port: 10250, protocol: TCP}{{ if ne $port "10250" }}, {port: {{ $port }}, protocol: TCP}{{ end }}]
    {{- if or .Values.networkPolicy.apiServerCIDRs .Values.networkPolicy.apiServerPeers }}
    from:
    {{- range .Values.networkPolicy.apiServerCIDRs }}
    - ipBlock: {cidr: {{ quote . }}}
    {{- end }}
    {{- range .Values.networkPolicy.apiServerPeers }}
    - {{ toJson . }}
    {{- end }}
    {{- end }}
{{- end }}
