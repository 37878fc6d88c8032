package main

import (
	"io"
	"net/http"
	"os"
	"path"
	"time"
)

// lagWatches lets a test make the cache fall behind. While the file $LAG.RESOURCE exists, such as $LAG.secrets, the
// watches of that resource deliver nothing.
func lagWatches(next http.RoundTripper) http.RoundTripper {
	return watchLagger{next}
}

type watchLagger struct{ next http.RoundTripper }

func (w watchLagger) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.next.RoundTrip(request)
	prefix, wanted := os.LookupEnv("LAG")
	if err == nil && wanted && request.URL.Query().Has("watch") {
		response.Body = laggingBody{ReadCloser: response.Body, file: prefix + "." + path.Base(request.URL.Path)}
	}
	return response, err
}

type laggingBody struct {
	io.ReadCloser
	file string
}

func (b laggingBody) Read(buffer []byte) (int, error) {
	count, err := b.ReadCloser.Read(buffer)
	for exists(b.file) {
		time.Sleep(10 * time.Millisecond)
	}
	return count, err
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}
