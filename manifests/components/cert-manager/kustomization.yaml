apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [resources.yaml]
patches:
- target: {kind: Deployment, name: fencepost-controller}
  patch: |
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --ca-secret=fencepost-tls}
