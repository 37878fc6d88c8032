package main

import (
	"context"
	"reflect"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func init() {
	operators["early-hash"] = func(mgr manager.Manager) error {
		return builder.ControllerManagedBy(mgr).
			For(newWidget()).
			Complete(rolloutReconciler{client: mgr.GetClient(), cache: mgr.GetCache()})
	}
}

// rolloutReconciler rolls out spec.template, which stands for its own hash. It starts a rollout, plans it and carries
// it out, in one reconcile each.
//
// It writes as Sei's controller did before its fix. Each reconcile ends in one patch with an optimistic lock, which
// brings status.templateHash up to date unless there is a plan. So the write that starts a rollout advances the hash,
// and the next reconcile finds nothing to plan.
type rolloutReconciler struct {
	client client.Client
	cache  client.Reader
}

func rolloutInProgress(state string) []any {
	return []any{map[string]any{"type": "RolloutInProgress", "status": state}}
}

func (r rolloutReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	widget := newWidget()
	if err := r.cache.Get(ctx, request.NamespacedName, widget); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	patch := client.MergeFromWithOptions(widget.DeepCopy(), client.MergeFromWithOptimisticLock{})
	hash, fields := text(widget, "spec", "template"), status(widget)
	switch {
	case fields["plan"] != nil:
		fields["running"] = fields["plan"]
		fields["conditions"] = rolloutInProgress("False")
		delete(fields, "plan")
	case fields["templateHash"] == hash:
		// The template looks as if it had been rolled out.
	case reflect.DeepEqual(fields["conditions"], rolloutInProgress("True")):
		fields["plan"] = hash
	default:
		fields["conditions"] = rolloutInProgress("True")
	}
	if fields["plan"] == nil {
		fields["templateHash"] = hash
	}
	return reconcile.Result{}, r.client.Status().Patch(ctx, widget, patch)
}
