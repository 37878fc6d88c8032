// Small operators of Widgets, one to a file, which the tests run against a real API server.
//
// The environment sets them up. OPERATOR names the one to run, NAMESPACE is where it works, and POD_NAME turns on
// leader election. See also MODIFIED and CORRECTED below, and LAG in lag.go.
package main

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/go-logr/logr/funcr"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

// operators holds, by name, the function that adds each operator to a manager. Each file adds its own in init.
var operators = map[string]func(manager.Manager) error{}

// modified turns on the lines that an operator's author adds for Fencepost. docs/operators.md counts them.
var modified = os.Getenv("MODIFIED") == "true"

// corrected makes an operator safe without a guard.
var corrected = os.Getenv("CORRECTED") == "true"

func run(name, namespace, pod string) error {
	setUp, found := operators[name]
	if !found {
		return fmt.Errorf("OPERATOR is %q, but no operator has that name", name)
	}
	cluster, err := config.GetConfig()
	if err != nil {
		return err
	}
	cluster.Wrap(printPatches)
	cluster.Wrap(lagWatches)
	port, _ := strconv.Atoi(os.Getenv("WEBHOOK_PORT"))
	options := manager.Options{
		Cache:   cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
		Metrics: metrics.Options{BindAddress: "0"},
		// It starts only if an operator registers a webhook.
		WebhookServer: webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: port}),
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
	if err := setUp(mgr); err != nil {
		return err
	}
	return mgr.Start(signals.SetupSignalHandler())
}

func main() {
	log.SetLogger(funcr.NewJSON(func(line string) { fmt.Println(line) }, funcr.Options{}))
	if err := run(cmp.Or(os.Getenv("OPERATOR"), "health"), os.Getenv("NAMESPACE"), os.Getenv("POD_NAME")); err != nil {
		log.Log.Error(err, "stopped")
		os.Exit(1)
	}
}
