package auth_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/auth"
)

func TestOnlyOwnAndAllowedPagesMayCall(t *testing.T) {
	browsers, err := auth.NewBrowsers([]string{"Braid.test:7400"}, []string{"https://app.test"})
	require.NoError(t, err)
	for _, c := range []struct{ host, origin, refusal string }{
		{"127.0.0.1:7400", "", ""},
		{"[::1]:7400", "http://[::1]:7400", ""},
		{"localhost:7400", "http://localhost:7400", ""},
		{"replication-1:7400", "", ""},
		{"braid.test", "", ""},
		{"localhost:7400", "https://app.test", ""},
		{"localhost:7400", "http://localhost:3000", "--allow-origin"},
		{"localhost:7400", "https://elsewhere.test", "--allow-origin"},
		{"localhost:7400", "null", "--allow-origin"},
		{"rebound.test:7400", "http://rebound.test:7400", "--allow-host"},
		{"localhost.rebound.test:7400", "", "--allow-host"},
	} {
		req := httptest.NewRequest(http.MethodPost, "/", nil)
		req.Host = c.host
		req.Header.Set("Origin", c.origin)
		if _, err := browsers.Check(httptest.NewRecorder(), req); c.refusal == "" {
			require.NoError(t, err, c)
		} else {
			require.ErrorContains(t, err, c.refusal, c)
		}
	}
}

func TestAnAllowedOriginGetsItsPreflightAnswered(t *testing.T) {
	browsers, err := auth.NewBrowsers(nil, []string{"https://app.test"})
	require.NoError(t, err)
	req, reply := httptest.NewRequest(http.MethodOptions, "http://localhost/", nil), httptest.NewRecorder()
	req.Header.Set("Origin", "https://app.test")
	answered, err := browsers.Check(reply, req)
	require.NoError(t, err)
	require.True(t, answered)
	require.Equal(t, "https://app.test", reply.Header().Get("Access-Control-Allow-Origin"))

	_, err = auth.NewBrowsers(nil, []string{"https://app.test/"})
	require.ErrorContains(t, err, "with no path")
}
