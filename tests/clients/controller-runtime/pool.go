package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// pool keeps spec.size ConfigMaps for each Widget, each with a random password. It does nothing for a Widget that its own
// admission webhook has not seen. Unless it is corrected, it deletes a member because of a cached Widget.
type pool struct{ manager.Manager }

func init() {
	operators["pool"] = func(mgr manager.Manager) error {
		mgr.GetWebhookServer().Register("/admit", &admission.Webhook{Handler: admission.HandlerFunc(admit)})
		return builder.ControllerManagedBy(mgr).
			For(newWidget(), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
			Owns(&corev1.ConfigMap{}).
			Complete(pool{mgr})
	}
}

func admit(_ context.Context, request admission.Request) admission.Response {
	widget := newWidget()
	if err := widget.UnmarshalJSON(request.Object.Raw); err != nil {
		return admission.Denied(err.Error())
	}
	widget.SetLabels(map[string]string{"admitted": "true"})
	admitted, err := widget.MarshalJSON()
	if err != nil {
		return admission.Denied(err.Error())
	}
	return admission.PatchResponseFromRaw(request.Object.Raw, admitted)
}

func (p pool) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var reader client.Reader = p.GetCache()
	if corrected {
		reader = p.GetAPIReader()
	}
	widget := newWidget()
	if err := reader.Get(ctx, request.NamespacedName, widget); err != nil || widget.GetLabels()["admitted"] == "" {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	size, _, _ := unstructured.NestedInt64(widget.Object, "spec", "size")
	for index := range size {
		if err := p.GetClient().Create(ctx, member(widget, index)); client.IgnoreAlreadyExists(err) != nil {
			return reconcile.Result{}, err
		}
	}
	var members corev1.ConfigMapList
	if err := p.GetClient().List(ctx, &members, client.MatchingLabels{"pool": widget.GetName()}); err != nil {
		return reconcile.Result{}, err
	}
	for _, found := range members.Items {
		if index, err := strconv.ParseInt(found.Data["index"], 10, 64); err == nil && index >= size {
			if err := p.GetClient().Delete(ctx, &found); client.IgnoreNotFound(err) != nil {
				return reconcile.Result{}, err
			}
		}
	}
	status(widget)["size"] = size
	status(widget)["checkedAt"] = time.Now().Format(time.RFC3339Nano)
	return reconcile.Result{RequeueAfter: time.Second}, client.IgnoreNotFound(p.GetClient().Status().Update(ctx, widget))
}

func member(widget *unstructured.Unstructured, index int64) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name:            fmt.Sprintf("%s-%d", widget.GetName(), index),
			Namespace:       widget.GetNamespace(),
			Labels:          map[string]string{"pool": widget.GetName()},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(widget, widget.GroupVersionKind())},
		},
		Data: map[string]string{"index": fmt.Sprint(index), "password": rand.Text()},
	}
}
