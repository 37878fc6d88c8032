kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
# Two workers, so that the webhook's replicas spread.
nodes:
- role: control-plane
- role: worker
- role: worker
