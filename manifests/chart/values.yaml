image:
  repository: localhost/fencepost
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Render the Namespace too. With `helm install`, use --create-namespace instead.
createNamespace: false
logLevel: info
priorityClassName: ""
podAnnotations: {}
nodeSelector: {}
tolerations: []

webhook:
  replicas: 2
  # A Secret whose ca.crt signed the API server's client certificate. If set, no other client gets in.
  clientCASecret: ""
  resources:
    requests: {cpu: 50m, memory: 32Mi}
    # It needs about 25Mi. The limit leaves room to repair the densest object that the API server can store.
    limits: {memory: 2Gi}

controller:
  replicas: 1
  resources:
    requests: {cpu: 20m, memory: 48Mi}
    limits: {memory: 512Mi}

rbac:
  # Read all Secrets: for `config.kinds: [Secret]`, for `read-from: secrets/…`, and to tell Helm's installs from its upgrades.
  secrets: false
  # Create ConfigMaps: for `config.delivery: Pinned`.
  pinning: false

certificates:
  # Who fills the Secret fencepost-tls with tls.crt, tls.key and ca.crt: Controller, CertManager or You.
  issuer: Controller
  # How long a replaced CA stays trusted.
  caOverlap: 1h

networkPolicy:
  enabled: true
  # Where reviews may come from. Anywhere if empty, since the API server's addresses differ from cluster to cluster.
  apiServerCIDRs: []

monitoring:
  # A PodMonitor, alert rules and a Grafana dashboard. Needs the Prometheus Operator's CRDs.
  enabled: false
  # Labels by which your Prometheus selects the first two.
  labels: {}
