package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
)

// printPatches prints "patched CODE BODY" once a patch is answered, so that a test can see what an operator really
// sends. It leaves out the patches of Secrets.
func printPatches(next http.RoundTripper) http.RoundTripper {
	return patchPrinter{next}
}

type patchPrinter struct{ next http.RoundTripper }

func (p patchPrinter) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodPatch || strings.Contains(request.URL.Path, "/secrets/") {
		return p.next.RoundTrip(request)
	}
	body, err := request.GetBody()
	if err != nil {
		return nil, err
	}
	patch, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	response, err := p.next.RoundTrip(request)
	if err == nil {
		fmt.Printf("patched %d %s\n", response.StatusCode, patch)
	}
	return response, err
}
