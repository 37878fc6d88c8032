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
  - ports: [{port: 8080, protocol: TCP}]
  - ports: [{port: 10250, protocol: TCP}]
    {{- with .Values.networkPolicy.apiServerCIDRs }}
    from:
    {{- range . }}
    - ipBlock: {cidr: {{ quote . }}}
    {{- end }}
    {{- end }}
{{- end }}
