// Command deploy-tools asks the libraries of three deploy tools what they make of a Job.
//
// It reads Jobs as JSON from standard input, and prints a line for each, such as
// {"flux":"InProgress","kstatus":"Current","argocd":"Progressing"}.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/argoproj/gitops-engine/pkg/health"
	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/fluxcd/pkg/runtime/statusreaders"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

type verdicts struct {
	Flux    status.Status           `json:"flux"`
	Kstatus status.Status           `json:"kstatus"`
	ArgoCD  health.HealthStatusCode `json:"argocd"`
}

func ask(job *unstructured.Unstructured) (verdicts, error) {
	if job.GetKind() != "Job" {
		return verdicts{}, fmt.Errorf("%s is a %s, not a Job", job.GetName(), job.GetKind())
	}
	kstatus, err := status.Compute(job)
	if err != nil {
		return verdicts{}, fmt.Errorf("kstatus: %w", err)
	}
	argo, err := health.GetResourceHealth(job, nil)
	if err != nil {
		return verdicts{}, fmt.Errorf("Argo CD: %w", err)
	}
	return verdicts{Flux: statusreaders.ComputeJobStatus(job).Status, Kstatus: kstatus.Status, ArgoCD: argo.Status}, nil
}

func main() {
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for in.More() {
		var job unstructured.Unstructured
		if err := in.Decode(&job); err != nil {
			log.Fatalf("cannot read a Job: %v", err)
		}
		answer, err := ask(&job)
		if err != nil {
			log.Fatal(err)
		}
		if err := out.Encode(answer); err != nil {
			log.Fatal(err)
		}
	}
}
