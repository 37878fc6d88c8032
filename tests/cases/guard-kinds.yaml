# The kind and the version that the cases of each ready guard have in a cluster.
argo-cd-applications: {name: Application, version: v1alpha1}
argo-workflows: {name: Workflow, version: v1alpha1}
cert-manager-certificates: {name: Certificate, version: v1}
cloudnative-pg-backups: {name: Backup, version: v1}
flux-helmreleases: {name: HelmRelease, version: v2}
flux-kustomizations: {name: Kustomization, version: v1}
gateway-api-httproutes: {name: HTTPRoute, version: v1}
keda-scaledobjects: {name: ScaledObject, version: v1alpha1}
kuberay-rayjobs: {name: RayJob, version: v1}
kueue-workloads: {name: Workload, version: v1beta2}
prometheus-prometheuses: {name: Prometheus, version: v1}
spark-sparkapplications: {name: SparkApplication, version: v1beta2}
tekton-pipelineruns: {name: PipelineRun, version: v1}
tekton-taskruns: {name: TaskRun, version: v1}
velero-backups: {name: Backup, version: v1}
velero-restores: {name: Restore, version: v1}
