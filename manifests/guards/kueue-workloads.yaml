# Stops a decision made on an older spec from landing, and a finished Workload from losing its Finished condition. The
# scheduler applies admissions and evictions with no resourceVersion, under the field manager that also owns Finished.
# It does send the generation and UID that it read, which `fence` checks, and it re-reads a Workload whose admission
# was refused. With the WorkloadRequestUseMergePatch feature gate, `fence` sees nothing.
#
# Allows eviction, requeueing and reactivation: no rule reads the admission, the other conditions or the counters.
#
# Written from kubernetes-sigs/kueue v0.19.2: pkg/workload/patching/patching.go, pkg/workload/finish/finish.go,
# pkg/scheduler/scheduler.go, pkg/cache/queue/manager.go, pkg/controller/core/workload_controller.go and
# config/components/crd/bases/kueue.x-k8s.io_workloads.yaml.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: kueue-workloads
spec:
  target: {group: kueue.x-k8s.io, resource: workloads}
  mode: Warn
  rules:
  - name: fresh
    fence: {}
  - name: finished-stays-finished
    transitions:
      path: /status/conditions/(type=Finished)/status
      terminal: ["True"]
