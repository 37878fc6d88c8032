// An operator that fetches each Widget's spec.url, which may take long, and writes the answer to status.health.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/go-logr/logr/funcr"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func newWidget() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Widget"}}
}

type reconciler struct {
	client client.Client
	// live bypasses the cache, which may still hold the copy that was just refused.
	live client.Reader
}

func (r reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	attempt := 0
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		attempt++
		err := r.checkAndReport(ctx, request.NamespacedName)
		log.FromContext(ctx).Info("checked", "attempt", attempt, "error", err)
		return err
	})
	return reconcile.Result{}, client.IgnoreNotFound(err)
}

func (r reconciler) checkAndReport(ctx context.Context, name types.NamespacedName) error {
	widget := newWidget()
	if err := r.live.Get(ctx, name, widget); err != nil {
		return err
	}
	health, err := check(ctx, widget)
	if err != nil {
		return err
	}
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"generation": widget.GetGeneration(), "uid": widget.GetUID()},
		"status":   map[string]any{"health": health},
	})
	if err != nil {
		return err
	}
	return r.client.Status().Patch(ctx, widget, client.RawPatch(types.MergePatchType, patch))
}

func check(ctx context.Context, widget *unstructured.Unstructured) (string, error) {
	url, _, err := unstructured.NestedString(widget.Object, "spec", "url")
	if err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func run(namespace, pod string) error {
	cluster, err := config.GetConfig()
	if err != nil {
		return err
	}
	options := manager.Options{
		Cache:   cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
		Metrics: metrics.Options{BindAddress: "0"},
	}
	if pod != "" {
		// The default identity starts with the host name, which outside a real pod is not the pod's name.
		identity := resourcelock.ResourceLockConfig{Identity: pod + "_" + string(uuid.NewUUID())}
		options.LeaderElection = true
		options.LeaderElectionResourceLockInterface, err = resourcelock.NewFromKubeconfig(
			resourcelock.LeasesResourceLock, namespace, "widget-operator", identity, cluster, 10*time.Second)
		if err != nil {
			return err
		}
	}
	mgr, err := manager.New(cluster, options)
	if err != nil {
		return err
	}
	err = builder.ControllerManagedBy(mgr).
		For(newWidget(), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Complete(reconciler{client: mgr.GetClient(), live: mgr.GetAPIReader()})
	if err != nil {
		return err
	}
	return mgr.Start(signals.SetupSignalHandler())
}

func main() {
	log.SetLogger(funcr.NewJSON(func(line string) { fmt.Println(line) }, funcr.Options{}))
	if err := run(os.Getenv("NAMESPACE"), os.Getenv("POD_NAME")); err != nil {
		log.Log.Error(err, "stopped")
		os.Exit(1)
	}
}
