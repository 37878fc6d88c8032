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
  # Where it serves reviews. This is one of the two ports that GKE's default firewall lets the control plane reach.
  # Change it on EKS Fargate, where the kubelet has 10250 on the pod's own address.
  port: 10250
  # Where it serves its probes and metrics.
  healthPort: 8080
  # Use the node's network, for a control plane that cannot reach pods. Both ports must then be free on the nodes, so
  # change `port`: the kubelet has 10250.
  hostNetwork: false
  # A Secret whose ca.crt signed the API server's client certificate. If set, no other client gets in.
  clientCASecret: ""
  resources:
    requests: {cpu: 50m, memory: 32Mi}
    # It needs about 25Mi. The limit leaves room for the heaviest review that it takes.
    limits: {memory: 512Mi}

controller:
  replicas: 1
  resources:
    requests: {cpu: 20m, memory: 48Mi}
    limits: {memory: 512Mi}

# HTTPS_PROXY and NO_PROXY, for both Deployments. Fencepost calls only the API server.
proxy:
  httpsProxy: ""
  noProxy: ""

rbac:
  # Read all Secrets: for `config.kinds: [Secret]`, for `read-from: secrets/…`, and to tell Helm's installs from its upgrades.
  secrets: false
  # Create ConfigMaps: for `config.delivery: Pinned`.
  pinning: false
  # Get these resources, each as {group: example.com, resource: databases}: for a ChildGuard's owner, and for `read-from`.
  owners: []
  # List these resources: for the target of a ChildGuard with a `unique` rule.
  children: []

certificates:
  # Who fills the Secret fencepost-tls with tls.crt, tls.key and ca.crt: Controller, CertManager or You.
  issuer: Controller
  # How long a replaced CA stays trusted.
  caOverlap: 1h

networkPolicy:
  enabled: true
  # Where reviews may come from. Anywhere if empty, since the API server's addresses differ from cluster to cluster.
  apiServerCIDRs: []
  # Further sources, as in a NetworkPolicy's `from`. On GKE and AKS, reviews come from konnectivity's pods.
  apiServerPeers: []

flowSchema:
  # The priority level of the webhook's reads, which must not be that of the guarded writes. Empty for no FlowSchema.
  priorityLevel: workload-high

monitoring:
  # A PodMonitor, alert rules and a Grafana dashboard. Needs the Prometheus Operator's CRDs.
  enabled: false
  # Labels by which your Prometheus selects the first two.
  labels: {}

openReports:
  # Publish what guards have flagged as ClusterReports, for Policy Reporter. It waits for the OpenReports CRDs.
  enabled: false
