{{- $port := include "fencepost.port" . }}
{{- $healthPort := include "fencepost.healthPort" . }}
{{- $hostNetwork := .Values.webhook.hostNetwork }}
{{- if eq $port $healthPort }}
{{- fail "webhook.port and webhook.healthPort must differ" }}
{{- end }}
{{- if and $hostNetwork (has "10250" (list $port $healthPort)) }}
{{- fail "with webhook.hostNetwork, choose a webhook.port and a webhook.healthPort that are free on the nodes: the kubelet listens on 10250" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "fencepost.metadata" (dict "name" "fencepost-webhook" "namespace" .Release.Namespace) | nindent 2 }}
spec:
  replicas: {{ .Values.webhook.replicas }}
  strategy:
    {{- if and $hostNetwork (gt (int .Values.webhook.replicas) 1) }}
    # A new pod cannot share its host ports with an old one, and there may be no spare node.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels:
      {{- include "fencepost.selector" "webhook" | nindent 6 }}
  template:
    {{- include "fencepost.pod" (dict "root" . "component" "webhook" "healthPort" $healthPort "hostNetwork" $hostNetwork) | nindent 4 }}
        {{- if eq $port "10250" }}
        # One of the two ports that GKE's default firewall lets the control plane reach.
        {{- end }}
        - {name: reviews, containerPort: {{ $port }}}
        args:
        - webhook
        {{- if ne $port "10250" }}
        - --listen=:{{ $port }}
        {{- end }}
        {{- if ne $healthPort "8080" }}
        - --health-listen=:{{ $healthPort }}
        {{- end }}
      {{- with .Values.webhook.clientCASecret }}
        - --client-ca-file=/client-ca/ca.crt
        volumeMounts:
        - {name: client-ca, mountPath: /client-ca, readOnly: true}
      volumes:
      - name: client-ca
        secret:
          secretName: {{ quote . }}
          items: [{key: ca.crt, path: ca.crt}]
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "fencepost.metadata" (dict "name" "fencepost" "namespace" .Release.Namespace) | nindent 2 }}
spec:
  selector:
    {{- include "fencepost.selector" "webhook" | nindent 4 }}
  ports:
  {{- /* By its name, the Service reaches both old and new pods while the port changes. */}}
  - {name: reviews, port: 443, targetPort: {{ eq $port "10250" | ternary $port "reviews" }}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "fencepost.metadata" (dict "name" "fencepost-webhook" "namespace" .Release.Namespace) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "fencepost.selector" "webhook" | nindent 6 }}
