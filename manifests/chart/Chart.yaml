apiVersion: v2
name: fencepost
description: Stops stale status writes and superseded Jobs at the Kubernetes API server.
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
annotations:
  licenses: Apache-2.0
