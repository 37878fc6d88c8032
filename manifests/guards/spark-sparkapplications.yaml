# Stops a finished SparkApplication from running again or changing its result. The operator writes with a
# resourceVersion, so this is mostly a backstop. One write does get past that: it suspends a freshly read application
# without checking that it has not just finished, and resuming would then run it again.
#
# Allows the re-run after a spec change, through INVALIDATING, or straight to PENDING_RERUN if that write was lost.
# The restart policy acts on FAILING and SUCCEEDING, which are not final. Attempt counts are reset and not judged.
#
# Written from kubeflow/spark-operator v2.5.2: internal/controller/sparkapplication/{controller,event_filter}.go and
# config/crd/bases/sparkoperator.k8s.io_sparkapplications.yaml.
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
