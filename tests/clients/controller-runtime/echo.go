package main

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func init() {
	operators["echo"] = func(mgr manager.Manager) error {
		return builder.ControllerManagedBy(mgr).
			For(newWidget()).
			Complete(echoReconciler{client: mgr.GetClient(), cache: mgr.GetCache()})
	}
}

// echoReconciler copies each Widget's generation to status.observedGeneration.
//
// It reads from the cache and patches with no precondition, as many operators do. So a cache that is behind makes it
// put an older generation back. The corrected one sends the resourceVersion that it read.
type echoReconciler struct {
	client client.Client
	cache  client.Reader
}

func (r echoReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	widget := newWidget()
	if err := r.cache.Get(ctx, request.NamespacedName, widget); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	patch := client.MergeFrom(widget.DeepCopy())
	if corrected {
		patch = client.MergeFromWithOptions(widget.DeepCopy(), client.MergeFromWithOptimisticLock{})
	}
	status(widget)["observedGeneration"] = widget.GetGeneration()
	return reconcile.Result{}, client.IgnoreNotFound(r.client.Status().Patch(ctx, widget, patch))
}
