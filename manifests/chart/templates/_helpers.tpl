{{/* Names are fixed, because there is one Fencepost to a cluster. */}}
{{- define "fencepost.metadata" -}}
name: {{ .name }}
{{- with .namespace }}
namespace: {{ quote . }}
{{- end }}
labels:
  app.kubernetes.io/name: fencepost
  {{- with .labels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{- define "fencepost.selector" -}}
app.kubernetes.io/name: fencepost
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* The webhook's ports. `helm upgrade --reuse-values` from a chart without these values gives them no default. */}}
{{- define "fencepost.port" }}{{ .Values.webhook.port | default 10250 }}{{ end }}
{{- define "fencepost.healthPort" }}{{ .Values.webhook.healthPort | default 8080 }}{{ end }}

{{/* Binds the role of this name and kind to the service accounts of some components. */}}
{{- define "fencepost.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  {{- include "fencepost.metadata" (dict "name" .name "namespace" (eq .kind "Role" | ternary .root.Release.Namespace "")) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .name }}}
subjects:
{{- range .components }}
- {kind: ServiceAccount, name: fencepost-{{ . }}, namespace: {{ quote $.root.Release.Namespace }}}
{{- end }}
{{- end }}

{{/* What the two Deployments' pods share. It ends inside the container, for each to go on. */}}
{{- define "fencepost.pod" -}}
{{- $values := .root.Values -}}
metadata:
  labels:
    {{- include "fencepost.selector" .component | nindent 4 }}
    {{- if eq .component "webhook" }}
    # The controller puts no secret into the webhook's URLs while one of its pods lacks this label.
    fencepost.dev/url-secrets: "true"
    {{- end }}
  {{- with $values.podAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: fencepost-{{ .component }}
  enableServiceLinks: false
  {{- if .hostNetwork }}
  hostNetwork: true
  dnsPolicy: ClusterFirstWithHostNet
  {{- end }}
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  {{- range $field, $value := dict "priorityClassName" $values.priorityClassName "imagePullSecrets" $values.image.pullSecrets "nodeSelector" $values.nodeSelector "tolerations" $values.tolerations }}
  {{- with $value }}
  {{ $field }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  topologySpreadConstraints:
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ . }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    matchLabelKeys: [pod-template-hash]
    labelSelector:
      matchLabels:
        {{- include "fencepost.selector" $.component | nindent 8 }}
  {{- end }}
  containers:
  - name: {{ .component }}
    image: {{ printf "%s:%s" $values.image.repository ($values.image.tag | default .root.Chart.AppVersion) | quote }}
    imagePullPolicy: {{ $values.image.pullPolicy }}
    env:
    - name: FENCEPOST_NAMESPACE
      valueFrom:
        fieldRef: {fieldPath: metadata.namespace}
    - name: FENCEPOST_LOG
      value: {{ quote $values.logLevel }}
    {{- range $name, $value := dict "HTTPS_PROXY" ($values.proxy).httpsProxy "NO_PROXY" ($values.proxy).noProxy }}
    {{- with $value }}
    - name: {{ $name }}
      value: {{ quote . }}
    {{- end }}
    {{- end }}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      readOnlyRootFilesystem: true
    resources:
      {{- toYaml (get $values .component).resources | nindent 6 }}
    livenessProbe:
      httpGet: {path: /healthz, port: health}
      timeoutSeconds: 5
    readinessProbe:
      httpGet: {path: /readyz, port: health}
      periodSeconds: 2
      timeoutSeconds: 5
    ports:
    - {name: health, containerPort: {{ .healthPort }}}
{{- end }}
