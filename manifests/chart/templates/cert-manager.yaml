{{- if eq .Values.certificates.issuer "CertManager" }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "fencepost.metadata" (dict "name" "fencepost" "namespace" .Release.Namespace) | nindent 2 }}
spec:
  selfSigned: {}
---
# Each renewal is its own CA. The controller keeps the last one trusted while the replicas switch.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "fencepost.metadata" (dict "name" "fencepost" "namespace" .Release.Namespace) | nindent 2 }}
spec:
  secretName: fencepost-tls
  commonName: Fencepost webhook
  dnsNames: [fencepost.{{ .Release.Namespace }}.svc]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {name: fencepost}
{{- end }}
