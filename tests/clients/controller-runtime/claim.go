package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func init() {
	operators["claim"] = func(mgr manager.Manager) error {
		return builder.ControllerManagedBy(mgr).For(newWidget()).Complete(claimReconciler{client: mgr.GetClient()})
	}
}

// claimReconciler resets a machine once for each approval of its plan, and claims the approval first. Each pass asks
// spec.url for the hash of the plan. A POST to spec.resetUrl is the action that must not repeat.
type claimReconciler struct {
	client client.Client
}

func (r claimReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	widget := newWidget()
	if err := r.client.Get(ctx, request.NamespacedName, widget); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if err := r.resetIfApproved(ctx, widget); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: time.Second}, nil
}

func (r claimReconciler) resetIfApproved(ctx context.Context, widget *unstructured.Unstructured) error {
	plan, err := check(ctx, widget)
	if err != nil {
		return err
	}
	if text(widget, "spec", "approvedPlanHash") != plan || text(widget, "status", "claimedPlanHash") == plan {
		return nil
	}
	if err := r.claim(ctx, widget, plan); err != nil {
		return err
	}
	response, err := http.Post(text(widget, "spec", "resetUrl"), "text/plain", nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	result, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	base := widget.DeepCopy()
	status(widget)["result"] = string(result)
	return r.client.Status().Patch(ctx, widget, client.MergeFrom(base))
}

// claim succeeds only if a guard granted the claim.
func (r claimReconciler) claim(ctx context.Context, widget *unstructured.Unstructured, plan string) error {
	base, token := widget.DeepCopy(), string(uuid.NewUUID())
	status(widget)["claimedPlanHash"] = plan
	if err := unstructured.SetNestedField(widget.Object, token, "metadata", "annotations", "fencepost.dev/claim"); err != nil {
		return err
	}
	if err := r.client.Status().Patch(ctx, widget, client.MergeFrom(base)); err != nil {
		return err
	}
	isReceipt := func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == "fencepost-claim/"+token }
	if !slices.ContainsFunc(widget.GetManagedFields(), isReceipt) {
		return errors.New("no guard judged the claim")
	}
	return nil
}
