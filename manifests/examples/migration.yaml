# A database migration, shipped as a Helm hook or through GitOps, runs once for each image and config. A repeat is
# finished without pods, so the deploy carries on. If the config changes under it, the Job fails, and so the deploy.
apiVersion: fencepost.dev/v1alpha1
kind: JobGuard
metadata:
  name: migrations
spec:
  mode: Enforce
  objectSelector:
    matchLabels: {fencepost-task: migration}
  runs:
    repeat: UntilSuccess
  task:
    by: Name
