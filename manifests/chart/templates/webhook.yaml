apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "fencepost.metadata" (dict "name" "fencepost-webhook" "namespace" .Release.Namespace) | nindent 2 }}
spec:
  replicas: {{ .Values.webhook.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "fencepost.selector" "webhook" | nindent 6 }}
  template:
    {{- include "fencepost.pod" (dict "root" . "component" "webhook") | nindent 4 }}
        # One of the two ports that GKE's default firewall lets the control plane reach.
        - {name: reviews, containerPort: 10250}
        args:
        - webhook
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
  - {name: reviews, port: 443, targetPort: 10250}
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
