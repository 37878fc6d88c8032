package main

import (
	"context"
	"crypto/rand"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func init() {
	operators["stale-read"] = func(mgr manager.Manager) error {
		onlyChanges := predicate.Funcs{CreateFunc: func(event.CreateEvent) bool { return false }}
		return builder.ControllerManagedBy(mgr).
			For(newWidget(), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
			Watches(&corev1.Secret{}, namesake, builder.WithPredicates(onlyChanges)).
			Complete(passwordReconciler{client: mgr.GetClient(), cache: mgr.GetCache(), live: mgr.GetAPIReader()})
	}
}

// passwordReconciler puts a password in each Widget's Secret if the cache shows none, and says in status.passwordSet
// whether there is one. It shows the pattern, and is modelled on no particular operator.
type passwordReconciler struct {
	client client.Client
	cache  client.Reader
	live   client.Reader
}

func (r passwordReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	widget, secret := newWidget(), &corev1.Secret{}
	if err := r.live.Get(ctx, request.NamespacedName, widget); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if err := r.cache.Get(ctx, request.NamespacedName, secret); err != nil {
		return reconcile.Result{}, err
	}
	if err := r.report(ctx, widget, secret); err != nil || secret.Data["password"] != nil {
		return reconcile.Result{}, err
	}
	base := secret.DeepCopy()
	secret.Data = map[string][]byte{"password": []byte(rand.Text())}
	if err := r.client.Patch(ctx, secret, client.MergeFrom(base)); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{}, r.report(ctx, widget, secret)
}

func (r passwordReconciler) report(ctx context.Context, widget *unstructured.Unstructured, secret *corev1.Secret) error {
	base := widget.DeepCopy()
	status(widget)["observedGeneration"] = widget.GetGeneration()
	status(widget)["passwordSet"] = secret.Data["password"] != nil
	if modified {
		widget.SetAnnotations(map[string]string{"fencepost.dev/read-from": "secrets/" + secret.Name + "@" + secret.ResourceVersion})
	}
	return r.client.Status().Patch(ctx, widget, client.MergeFrom(base))
}
