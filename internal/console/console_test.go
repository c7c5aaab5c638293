package console_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/console"
)

func get(path string) *httptest.ResponseRecorder {
	mux, reply := http.NewServeMux(), httptest.NewRecorder()
	console.Register(mux)
	mux.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
	return reply
}

func TestFilesComeWithTheirTypeAndThePolicy(t *testing.T) {
	for path, kind := range map[string]string{
		"/":                      "text/html",
		"/assets/main.js":        "javascript",
		"/assets/style/base.css": "text/css",
		"/assets/icon.svg":       "image/svg+xml",
	} {
		reply := get(path)
		require.Equal(t, http.StatusOK, reply.Code, path)
		require.Contains(t, reply.Header().Get("Content-Type"), kind, path)
		require.Contains(t, reply.Header().Get("Content-Security-Policy"), "default-src 'none'", path)
	}
}

func TestNothingElseIsServed(t *testing.T) {
	for _, path := range []string{"/assets/", "/assets/ui", "/assets/missing.js", "/console.go", "/metrics"} {
		require.Equal(t, http.StatusNotFound, get(path).Code, path)
	}
}
