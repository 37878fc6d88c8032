{{- /* The controller fills in the entries and the CA bundle. With neither here, no upgrade or sync undoes that. */}}
{{- range list "Mutating" "Validating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}WebhookConfiguration
metadata:
  {{- include "fencepost.metadata" (dict "name" "fencepost") | nindent 2 }}
  annotations:
    # Otherwise AKS adds to each namespaceSelector, and it and the controller undo each other for ever.
    admissions.enforcer/disabled: "true"
{{- end }}
