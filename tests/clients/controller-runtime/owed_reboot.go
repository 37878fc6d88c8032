package main

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func init() {
	operators["owed-reboot"] = func(mgr manager.Manager) error {
		return builder.ControllerManagedBy(mgr).
			For(newWidget()).
			Complete(rebootReconciler{client: mgr.GetClient(), live: mgr.GetAPIReader()})
	}
}

const stateAnnotation = nodeStatePrefix + "machine"

// rebootReconciler takes spec.node through the stages of a change to spec.tuning: apply if it is the first, config, and
// then interrupt and post-interrupt if spec.reboot says that the change needs one. Fetching spec.url reboots the node, and
// any answer is an error.
//
// It writes as NodeWright does. The state of each package is JSON in an annotation of the Node, which a strategic merge
// patch replaces whole, and each write builds the package's entry anew. Unmodified, nothing on the Node says that a reboot
// is owed.
type rebootReconciler struct {
	client client.Client
	live   client.Reader
}

func (r rebootReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	widget, node := newWidget(), &corev1.Node{}
	if err := r.live.Get(ctx, request.NamespacedName, widget); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if err := r.live.Get(ctx, client.ObjectKey{Name: text(widget, "spec", "node")}, node); err != nil {
		return reconcile.Result{}, err
	}
	var packages map[string]map[string]any
	if err := json.Unmarshal([]byte(cmp.Or(node.Annotations[stateAnnotation], "{}")), &packages); err != nil {
		return reconcile.Result{}, err
	}
	entry, err := nextStage(ctx, widget, packages[packageKey])
	if err != nil || entry == nil {
		return reconcile.Result{}, err
	}
	packages[packageKey] = entry
	state, err := json.Marshal(packages)
	if err != nil {
		return reconcile.Result{}, err
	}
	patch := client.StrategicMergeFrom(node.DeepCopy())
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, stateAnnotation, string(state))
	if err := r.client.Patch(ctx, node, patch); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: time.Millisecond}, nil
}

// nextStage takes one step, and returns the package's new entry. It returns nil if there is nothing to do.
func nextStage(ctx context.Context, widget *unstructured.Unstructured, entry map[string]any) (map[string]any, error) {
	tuning := text(widget, "spec", "tuning")
	reboot, _, err := unstructured.NestedBool(widget.Object, "spec", "reboot")
	if err != nil {
		return nil, err
	}
	at := func(stage, state string) map[string]any {
		return map[string]any{"config": tuning, "stage": stage, "state": state}
	}
	switch {
	case entry["config"] != tuning:
		first := at("config", "in_progress")
		if entry == nil {
			first["stage"] = "apply"
		}
		if modified {
			if reboot {
				first["interruptPending"] = true
			}
		}
		return first, nil
	case entry["state"] != "in_progress":
		return nil, nil
	case entry["stage"] == "apply":
		return at("config", "in_progress"), nil
	case entry["stage"] == "config":
		if modified {
			reboot = entry["interruptPending"] == true
		}
		if reboot {
			return at("interrupt", "in_progress"), nil
		}
		return at("config", "complete"), nil
	}
	failure, err := check(ctx, widget)
	if failure != "" {
		return at("interrupt", "erroring"), err
	}
	return at("post-interrupt", "complete"), err
}
