package rpc_test

import (
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/rpc"
)

type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestABadHandshakeIsAWarningUnlessItsClientOnlyHungUp(t *testing.T) {
	lines := make(logLines, 2)
	server, err := rpc.Listen(rpc.ServerConfig{
		Addr: "127.0.0.1:0", TLS: &tls.Config{Certificates: make([]tls.Certificate, 1)},
		Logger: slog.New(slog.NewTextHandler(lines, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
	require.NoError(t, err)
	defer server.Close()
	go func() { _ = server.Serve(http.NotFoundHandler()) }() // a failure shows as no line

	for sent, want := range map[string]string{"": "level=DEBUG", "this is not TLS": "level=WARN"} {
		conn, err := net.Dial("tcp", server.Addr())
		require.NoError(t, err)
		_, err = conn.Write([]byte(sent))
		require.NoError(t, err)
		require.NoError(t, conn.Close())
		require.Contains(t, <-lines, want)
	}
}
