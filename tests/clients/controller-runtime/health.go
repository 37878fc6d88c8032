package main

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func init() {
	operators["health"] = func(mgr manager.Manager) error {
		return builder.ControllerManagedBy(mgr).
			For(newWidget(), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
			Complete(healthReconciler{client: mgr.GetClient(), live: mgr.GetAPIReader()})
	}
}

// healthReconciler fetches each Widget's spec.url, which may take long, and writes the answer to status.health.
type healthReconciler struct {
	client client.Client
	// live bypasses the cache, which may still hold the copy that was just refused.
	live client.Reader
}

func (r healthReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	attempt := 0
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		attempt++
		err := r.checkAndReport(ctx, request.NamespacedName)
		log.FromContext(ctx).Info("checked", "attempt", attempt, "error", err)
		return err
	})
	return reconcile.Result{}, client.IgnoreNotFound(err)
}

func (r healthReconciler) checkAndReport(ctx context.Context, name types.NamespacedName) error {
	widget := newWidget()
	if err := r.live.Get(ctx, name, widget); err != nil {
		return err
	}
	health, err := check(ctx, widget)
	if err != nil {
		return err
	}
	base := widget.DeepCopy()
	base.SetGeneration(0)
	base.SetUID("")
	status(widget)["health"] = health
	return r.client.Status().Patch(ctx, widget, client.MergeFrom(base))
}
