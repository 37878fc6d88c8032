package main

import (
	"context"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const databaseLabel = "example.com/database"

func init() {
	operators["database"] = func(mgr manager.Manager) error {
		err := builder.ControllerManagedBy(mgr).
			Named("database").
			For(newWidget()).
			Owns(&appsv1.StatefulSet{}).
			Owns(&batchv1.Job{}).
			Complete(databaseReconciler{client: mgr.GetClient(), cache: mgr.GetCache()})
		if err != nil {
			return err
		}
		return builder.ControllerManagedBy(mgr).
			Named("volumes").
			For(&appsv1.StatefulSet{}).
			Watches(&corev1.PersistentVolumeClaim{}, handler.EnqueueRequestsFromMapFunc(databaseOf)).
			Complete(volumeReconciler{client: mgr.GetClient(), live: mgr.GetAPIReader()})
	}
}

// databaseReconciler runs each Widget as a StatefulSet of spec.replicas pods, loads its schema with one Job, and
// counts its pods in status.replicas. It shows the pattern, and is modelled on no particular operator.
//
// It creates the Job if its cache shows none, so a cache that lags makes it create another. The corrected
// one gives the Job a fixed name.
type databaseReconciler struct {
	client client.Client
	cache  client.Reader
}

func (r databaseReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	widget := newWidget()
	if err := r.cache.Get(ctx, request.NamespacedName, widget); err != nil || widget.GetDeletionTimestamp() != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	set := databaseSet(widget)
	_, err := controllerutil.CreateOrPatch(ctx, r.client, set, func() error {
		replicas := wantedReplicas(widget)
		set.Spec.Replicas = &replicas
		return controllerutil.SetControllerReference(widget, set, r.client.Scheme())
	})
	if err != nil {
		return reconcile.Result{}, err
	}
	if err := r.loadSchema(ctx, widget); err != nil {
		return reconcile.Result{}, err
	}
	base := widget.DeepCopy()
	status(widget)["replicas"] = int64(set.Status.Replicas)
	return reconcile.Result{}, r.client.Status().Patch(ctx, widget, client.MergeFrom(base))
}

func (r databaseReconciler) loadSchema(ctx context.Context, widget *unstructured.Unstructured) error {
	labels, jobs := client.MatchingLabels{databaseLabel: widget.GetName(), "step": "schema"}, &batchv1.JobList{}
	if err := r.cache.List(ctx, jobs, client.InNamespace(widget.GetNamespace()), labels); err != nil || len(jobs.Items) > 0 {
		return err
	}
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: widget.GetNamespace(), GenerateName: widget.GetName() + "-schema-", Labels: labels},
		Spec:       batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: unscheduledPod(corev1.RestartPolicyNever)}},
	}
	if corrected {
		job.GenerateName, job.Name = "", widget.GetName()+"-schema"
	}
	if err := controllerutil.SetControllerReference(widget, job, r.client.Scheme()); err != nil {
		return err
	}
	return client.IgnoreAlreadyExists(r.client.Create(ctx, job))
}

// volumeReconciler deletes the volumes that a StatefulSet leaves behind when it is scaled down.
//
// After a scale-up, its cache may get the new volume before the new size. It then takes that volume for a leftover. The
// corrected one reads the live Widget before it deletes.
type volumeReconciler struct {
	client client.Client
	live   client.Reader
}

func (r volumeReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	set, volumes := &appsv1.StatefulSet{}, &corev1.PersistentVolumeClaimList{}
	if err := r.client.Get(ctx, request.NamespacedName, set); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if err := r.client.List(ctx, volumes, client.InNamespace(set.Namespace), client.MatchingLabels{databaseLabel: set.Name}); err != nil {
		return reconcile.Result{}, err
	}
	for _, volume := range volumes.Items {
		ordinal, err := strconv.Atoi(strings.TrimPrefix(volume.Name, "data-"+set.Name+"-"))
		if err != nil || ordinal < int(*set.Spec.Replicas) || volume.DeletionTimestamp != nil {
			continue
		}
		if corrected {
			widget := newWidget()
			if err := r.live.Get(ctx, request.NamespacedName, widget); err != nil {
				return reconcile.Result{}, client.IgnoreNotFound(err)
			}
			if ordinal < int(wantedReplicas(widget)) {
				log.FromContext(ctx).Info("kept a volume", "volume", volume.Name)
				continue
			}
		}
		if err := r.client.Delete(ctx, &volume, client.Preconditions{UID: &volume.UID}); client.IgnoreNotFound(err) != nil {
			return reconcile.Result{}, err
		}
		log.FromContext(ctx).Info("deleted a volume", "volume", volume.Name)
	}
	return reconcile.Result{}, nil
}

func databaseOf(_ context.Context, volume client.Object) []reconcile.Request {
	name, found := volume.GetLabels()[databaseLabel]
	if !found {
		return nil
	}
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: volume.GetNamespace(), Name: name}}}
}

func wantedReplicas(widget *unstructured.Unstructured) int32 {
	replicas, _, _ := unstructured.NestedInt64(widget.Object, "spec", "replicas")
	return int32(replicas)
}

// databaseSet returns a StatefulSet whose volumes are named data-NAME-ORDINAL. Kubernetes gives them its selector's labels.
func databaseSet(widget client.Object) *appsv1.StatefulSet {
	labels := map[string]string{databaseLabel: widget.GetName()}
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: widget.GetNamespace(), Name: widget.GetName()},
		Spec: appsv1.StatefulSetSpec{
			PodManagementPolicy: appsv1.ParallelPodManagement,
			Selector:            &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       unscheduledPod(corev1.RestartPolicyAlways),
			},
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{
				ObjectMeta: metav1.ObjectMeta{Name: "data"},
				Spec: corev1.PersistentVolumeClaimSpec{
					AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
					Resources:   corev1.VolumeResourceRequirements{Requests: size},
				},
			}},
		},
	}
}

// unscheduledPod returns a pod that no scheduler takes.
func unscheduledPod(restart corev1.RestartPolicy) corev1.PodSpec {
	return corev1.PodSpec{
		RestartPolicy: restart,
		SchedulerName: "none",
		Containers:    []corev1.Container{{Name: "database", Image: "database:1"}},
	}
}
