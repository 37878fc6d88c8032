# The `generation` and `transitions` rules of the benchmarks' guard. OPA answers `POST /` with `system.main`.
package system

stored := input.request.oldObject

sent := input.request.object

observed(it) := object.get(it, ["status", "observedGeneration"], 0)

violations contains "not-older" if {
	observed(sent) < observed(stored)
	observed(stored) <= stored.metadata.generation
}

violations contains "not-older" if {
	observed(sent) != observed(stored)
	observed(sent) > stored.metadata.generation
}

violations contains "latch" if {
	stored.status.phase == "Done"
	not sent.status.phase == "Done"
}

main := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {
	"uid": input.request.uid,
	"allowed": count(violations) == 0,
	"status": {"code": 409, "reason": "Conflict", "message": concat(", ", violations)},
}}
