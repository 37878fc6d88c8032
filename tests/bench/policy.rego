# The `generation`, `transitions` and `freeze` rules of the benchmarks' guards. OPA answers `POST /` with `system.main`.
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
	"allowed": true,
	"patchType": "JSONPatch",
	"patch": base64.encode(json.marshal([{"op": "replace", "path": "/status/owner", "value": stored.status.owner}])),
}} if {
	sent.status.owner != stored.status.owner
} else := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {
	"uid": input.request.uid,
	"allowed": count(violations) == 0,
	"status": {"code": 409, "reason": "Conflict", "message": concat(", ", violations)},
}}
