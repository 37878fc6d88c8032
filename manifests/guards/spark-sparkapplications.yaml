# Stops a finished SparkApplication from running again or changing its result. The operator writes with a
# resourceVersion, so this is mostly a backstop. One write does get past that: it suspends a freshly read application
# without checking that it has not just finished, and resuming then runs it again.
#
# Allows the re-run after a spec change, through INVALIDATING, or straight to PENDING_RERUN if that write was lost.
# The restart policy acts on FAILING and SUCCEEDING, which are not final. Attempt counts are reset and not judged.
#
# Tried with kubeflow/spark-operator v2.5.2. See internal/controller/sparkapplication/{controller,event_filter}.go there.
apiVersion: fencepost.dev/v1alpha1
kind: StatusGuard
metadata:
  name: spark-sparkapplications
spec:
  target: {group: sparkoperator.k8s.io, resource: sparkapplications}
  mode: Warn
  rules:
  - name: finished-stays-finished
    transitions:
      path: /status/applicationState/state
      exits:
      - {from: COMPLETED, to: [INVALIDATING, PENDING_RERUN]}
      - {from: FAILED, to: [INVALIDATING, PENDING_RERUN]}
