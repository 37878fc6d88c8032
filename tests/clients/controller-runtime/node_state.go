package main

import (
	"context"
	"encoding/json"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// These names are NodeWright's. It has no label for the node, since its pods name theirs in spec.nodeName.
const (
	nodeStatePrefix = "skyhook.nvidia.com/nodeState_"
	nameLabel       = "skyhook.nvidia.com/name"
	packageLabel    = "skyhook.nvidia.com/package"
	nodeLabel       = "skyhook.nvidia.com/node"
	packageName     = "tuning"
	packageVersion  = "1.0.0"
	packageKey      = packageName + "|" + packageVersion
)

func init() {
	operators["node-state"] = func(mgr manager.Manager) error {
		ofLabel := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, job client.Object) []reconcile.Request {
			key := client.ObjectKey{Namespace: job.GetNamespace(), Name: job.GetLabels()[nameLabel]}
			return []reconcile.Request{{NamespacedName: key}}
		})
		return builder.ControllerManagedBy(mgr).
			For(newWidget()).
			Watches(&batchv1.Job{}, ofLabel).
			Complete(nodeStateReconciler{client: mgr.GetClient(), live: mgr.GetAPIReader()})
	}
}

// packageStatus is one entry of the JSON in a Node's annotation.
type packageStatus struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Stage   string `json:"stage"`
	State   string `json:"state"`
}

// nodeStateReconciler puts spec.tuning into a package's ConfigMap, applies it to the Node spec.node with a Job, and keeps
// the state on that Node. Modified, it labels each Job with its node.
//
// An edit of the config sets the package back to in_progress. A Job that has already succeeded then counts for the new
// config, which is the failure reported of NodeWright.
type nodeStateReconciler struct {
	client client.Client
	live   client.Reader
}

func (r nodeStateReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	widget := newWidget()
	if err := r.live.Get(ctx, request.NamespacedName, widget); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	node := &corev1.Node{}
	if err := r.live.Get(ctx, client.ObjectKey{Name: text(widget, "spec", "node")}, node); err != nil {
		return reconcile.Result{}, err
	}
	if err := r.updateConfig(ctx, widget, node); err != nil {
		return reconcile.Result{}, err
	}
	if nodeState(node, widget)[packageKey].State == "complete" {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{}, r.apply(ctx, widget, node)
}

func configName(widget client.Object) string {
	return widget.GetName() + "-" + packageName + "-" + packageVersion
}

func nodeState(node *corev1.Node, widget client.Object) map[string]packageStatus {
	state := map[string]packageStatus{}
	_ = json.Unmarshal([]byte(node.Annotations[nodeStatePrefix+widget.GetName()]), &state)
	return state
}

func (r nodeStateReconciler) setState(ctx context.Context, widget client.Object, node *corev1.Node, to string) error {
	state := nodeState(node, widget)
	state[packageKey] = packageStatus{packageName, packageVersion, "config", to}
	encoded, err := json.Marshal(state)
	if err != nil {
		return err
	}
	base := node.DeepCopy()
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, nodeStatePrefix+widget.GetName(), string(encoded))
	return r.client.Patch(ctx, node, client.StrategicMergeFrom(base))
}

func (r nodeStateReconciler) updateConfig(ctx context.Context, widget *unstructured.Unstructured, node *corev1.Node) error {
	config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: widget.GetNamespace(), Name: configName(widget)}}
	err := r.live.Get(ctx, client.ObjectKeyFromObject(config), config)
	tuning := text(widget, "spec", "tuning")
	if client.IgnoreNotFound(err) != nil || config.Data["tuning"] == tuning {
		return err
	}
	if err := r.setState(ctx, widget, node, "in_progress"); err != nil {
		return err
	}
	config.Data = map[string]string{"tuning": tuning}
	if apierrors.IsNotFound(err) {
		return r.client.Create(ctx, config)
	}
	return r.client.Update(ctx, config)
}

func (r nodeStateReconciler) apply(ctx context.Context, widget client.Object, node *corev1.Node) error {
	job := packageJob(widget, node)
	err := r.live.Get(ctx, client.ObjectKeyFromObject(job), job)
	if apierrors.IsNotFound(err) {
		return r.client.Create(ctx, job)
	}
	if err != nil || job.DeletionTimestamp != nil || !slices.ContainsFunc(job.Status.Conditions, isComplete) {
		return err
	}
	if err := r.setState(ctx, widget, node, "complete"); err != nil {
		return err
	}
	return r.client.Delete(ctx, job, client.PropagationPolicy(metav1.DeletePropagationBackground))
}

func packageJob(widget client.Object, node *corev1.Node) *batchv1.Job {
	job := tuningJob(widget)
	job.Labels = map[string]string{
		nameLabel:    widget.GetName(),
		packageLabel: packageName + "-" + packageVersion,
	}
	if modified {
		job.Labels[nodeLabel] = node.Name
	}
	source := corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: configName(widget)}}
	job.Spec.Template.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &source}}
	return job
}
