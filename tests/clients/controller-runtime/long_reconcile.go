package main

import (
	"context"
	"hash/crc32"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func init() {
	operators["long-reconcile"] = func(mgr manager.Manager) error {
		return builder.ControllerManagedBy(mgr).
			For(newWidget(), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
			Watches(&corev1.ConfigMap{}, namesake).
			Complete(verdictReconciler{client: mgr.GetClient(), cache: mgr.GetCache()})
	}
}

// verdictReconciler checks a Widget whenever its spec or its ConfigMap changes. An empty answer is a success, and any
// other is the reason for a failure.
//
// It writes as vector-operator does. It reads from the cache, runs the long check, and sends the difference from what
// it read, with no resourceVersion. A success always clears the reason. Each verdict has the hash of spec.sinks.
type verdictReconciler struct {
	client client.Client
	cache  client.Reader
}

func (r verdictReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	widget := newWidget()
	if err := r.cache.Get(ctx, request.NamespacedName, widget); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	reason, err := check(ctx, widget)
	if err != nil {
		return reconcile.Result{}, err
	}
	base := widget.DeepCopy()
	if modified {
		base.SetGeneration(0)
		base.SetUID("")
	}
	status(widget)["configCheckResult"] = reason == ""
	status(widget)["LastAppliedPipelineHash"] = int64(crc32.ChecksumIEEE([]byte(text(widget, "spec", "sinks"))))
	if reason == "" {
		status(base)["reason"] = ""
		delete(status(widget), "reason")
	} else {
		status(widget)["reason"] = reason
	}
	return reconcile.Result{}, r.client.Status().Patch(ctx, widget, client.MergeFrom(base))
}
