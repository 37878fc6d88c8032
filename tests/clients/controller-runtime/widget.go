package main

import (
	"context"
	"io"
	"net/http"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/handler"
)

func newWidget() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Widget"}}
}

// text returns the string at a path, or "" if there is none.
func text(widget *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(widget.Object, path...)
	return value
}

// status returns the Widget's status for editing, and adds an empty one if it has none.
func status(widget *unstructured.Unstructured) map[string]any {
	fields, found := widget.Object["status"].(map[string]any)
	if !found {
		fields = map[string]any{}
		widget.Object["status"] = fields
	}
	return fields
}

// check stands for an operator's slow work. It fetches the Widget's spec.url, which the test serves.
func check(ctx context.Context, widget *unstructured.Unstructured) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, text(widget, "spec", "url"), nil)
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

// namesake reconciles the Widget that has the same name as the object of an event.
var namesake = &handler.EnqueueRequestForObject{}
