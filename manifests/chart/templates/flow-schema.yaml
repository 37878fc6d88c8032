{{- /* `helm upgrade --reuse-values` from a chart without this value gives it no default. */}}
{{- with (.Values.flowSchema | default (dict "priorityLevel" "workload-high")).priorityLevel }}
# A guarded write holds a seat of its priority level while the webhook reads. In one level, a burst would starve the reads.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  {{- include "fencepost.metadata" (dict "name" "fencepost-webhook") | nindent 2 }}
spec:
  priorityLevelConfiguration: {name: {{ quote . }}}
  matchingPrecedence: 1000
  distinguisherMethod: {type: ByNamespace}
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount: {namespace: {{ quote $.Release.Namespace }}, name: fencepost-webhook}
    resourceRules:
    - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], clusterScope: true, namespaces: ["*"]}
    nonResourceRules:
    - {verbs: ["*"], nonResourceURLs: ["*"]}
{{- end }}
