package main

import (
	"context"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func init() {
	operators["superseded-job"] = func(mgr manager.Manager) error {
		return builder.ControllerManagedBy(mgr).
			For(newWidget()).
			Watches(&batchv1.Job{}, namesake).
			Complete(tuningReconciler{client: mgr.GetClient(), live: mgr.GetAPIReader()})
	}
}

// nodeMetadata is named as NodeWright names it: NAME-NODE-metadata-HASH.
const nodeMetadata = "machine-node-metadata-42affae3"

// tuningReconciler copies spec.tuning to the ConfigMap app, applies it with a Job, and records it in status.applied.
//
// It takes a complete Job for a run on the present config, which is the failure reported of NodeWright. Like those of
// NodeWright, its Job also reads a ConfigMap of node metadata, which the operator rewrites while the Job runs.
type tuningReconciler struct {
	client client.Client
	live   client.Reader
}

func (r tuningReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	widget := newWidget()
	if err := r.live.Get(ctx, request.NamespacedName, widget); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	return reconcile.Result{}, r.tune(ctx, widget)
}

func (r tuningReconciler) tune(ctx context.Context, widget *unstructured.Unstructured) error {
	tuning := text(widget, "spec", "tuning")
	if text(widget, "status", "applied") == tuning {
		return nil
	}
	if err := r.setConfig(ctx, widget.GetNamespace(), "app", "tuning", tuning); err != nil {
		return err
	}
	job := &batchv1.Job{}
	err := r.live.Get(ctx, client.ObjectKeyFromObject(widget), job)
	if apierrors.IsNotFound(err) {
		return r.client.Create(ctx, tuningJob(widget))
	}
	if err != nil || job.DeletionTimestamp != nil {
		return err
	}
	if !slices.ContainsFunc(job.Status.Conditions, isComplete) {
		return r.setConfig(ctx, job.Namespace, nodeMetadata, "job", string(job.UID))
	}

	base := widget.DeepCopy()
	status(widget)["applied"] = tuning
	if modified {
		widget.SetAnnotations(map[string]string{"fencepost.dev/read-from": "jobs/" + job.Name + "@" + string(job.UID)})
	}
	err = r.client.Status().Patch(ctx, widget, client.MergeFrom(base))
	if modified {
		if apierrors.IsConflict(err) {
			err = nil // The Job ran on other config, so it is deleted and made again.
		}
	}
	if err != nil {
		return err
	}
	return r.client.Delete(ctx, job, client.PropagationPolicy(metav1.DeletePropagationBackground))
}

func isComplete(condition batchv1.JobCondition) bool {
	return condition.Type == batchv1.JobComplete && condition.Status == corev1.ConditionTrue
}

func (r tuningReconciler) setConfig(ctx context.Context, namespace, name, key, value string) error {
	config := &corev1.ConfigMap{}
	err := r.live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, config)
	if err != nil || config.Data[key] == value {
		return err
	}
	base := config.DeepCopy()
	config.Data = map[string]string{key: value}
	return r.client.Patch(ctx, config, client.MergeFrom(base))
}

func tuningJob(widget client.Object) *batchv1.Job {
	container := corev1.Container{Name: "work", Image: "work:1"}
	for _, name := range []string{"app", nodeMetadata} {
		source := corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}
		container.EnvFrom = append(container.EnvFrom, corev1.EnvFromSource{ConfigMapRef: &source})
	}
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: widget.GetNamespace(),
			Name:      widget.GetName(),
			Labels:    map[string]string{packageLabel: packageName + "-" + packageVersion},
		},
		// No scheduler takes the pod. The test ends it.
		Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			RestartPolicy:                corev1.RestartPolicyNever,
			SchedulerName:                "none",
			AutomountServiceAccountToken: new(bool),
			Containers:                   []corev1.Container{container},
		}}},
	}
}
