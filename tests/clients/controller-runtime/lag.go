package main

import (
	"os"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// lag lets a test make the cache fall behind, as a slow watch does. While the file $LAG.KIND exists, the cache takes
// in no event of that kind.
func lag(event any) (any, error) {
	object, isObject := event.(runtime.Object)
	prefix, wanted := os.LookupEnv("LAG")
	if !isObject || !wanted {
		return event, nil
	}
	kind, err := apiutil.GVKForObject(object, scheme.Scheme)
	if err != nil {
		return nil, err
	}
	for {
		if _, err := os.Stat(prefix + "." + kind.Kind); err != nil {
			return event, nil
		}
		time.Sleep(10 * time.Millisecond)
	}
}
