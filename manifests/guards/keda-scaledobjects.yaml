# Stops KEDA from recording a pause that has been lifted. It patches the status with no resourceVersion, and an annotation
# does not raise the generation. So if the pause is removed meanwhile, pausedReplicaCount stays for good, and Paused can
# turn True again.
#
# Allows all of that while the annotation is there, and any write that leaves the two values as they are or clears them.
#
# Tried with kedacore/keda v2.20.2. See controllers/keda/scaledobject_controller.go and pkg/scaling/scale_handler.go there.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: keda-scaledobjects
spec:
  target: {group: keda.sh, resource: scaledobjects}
  mode: Warn
  rules:
  - name: count-needs-a-pause
    freeze: {path: /status/pausedReplicaCount, allow: [Remove]}
    unless:
    - {path: /metadata/annotations/autoscaling.keda.sh~1paused-replicas, operator: Exists}
  - name: condition-needs-a-pause
    freeze: {path: /status/conditions/(type=Paused)/status}
    when:
    - {path: /status/conditions/(type=Paused)/status, operator: In, values: ["True"]}
    unless:
    - {path: /metadata/annotations/autoscaling.keda.sh~1paused, operator: Exists}
    - {path: /metadata/annotations/autoscaling.keda.sh~1paused-replicas, operator: Exists}
    - {path: /metadata/annotations/autoscaling.keda.sh~1paused-scale-in, operator: Exists}
    - {path: /metadata/annotations/autoscaling.keda.sh~1paused-scale-out, operator: Exists}
