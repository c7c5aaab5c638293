package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/rpc"
)

const (
	readyTimeout   = 5 * time.Second
	maxReasonBytes = 1 << 10
)

func readyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ready",
		Short: "Exit with 0 if the nodes at --addr are ready to serve",
		Long: `Exit with 0 if the nodes at --addr are ready to serve, and else say why not.

This is GET /readyz for a container that has no HTTP client. To ask about the
whole cluster, use 'braid cluster status'.`,
	}
	r := remoteFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), readyTimeout)
		defer cancel()
		secure, err := r.tlsConfig()
		if err != nil {
			return err
		}
		pool := rpc.NewPool(rpc.PoolConfig{TLS: secure})
		defer pool.Close()
		for _, addr := range r.addrs {
			if err := askReady(ctx, pool, addr); err != nil {
				return fmt.Errorf("%s is not ready: %w", addr, err)
			}
		}
		return r.print(cmd, map[string]bool{"ready": true}, func(t *table) { t.line("Ready.") })
	}
	return cmd
}

func askReady(ctx context.Context, pool *rpc.Pool, addr string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "/readyz", nil)
	if err != nil {
		return err
	}
	reply, err := pool.RoundTrip(rpc.Control, rpc.Target{Addr: addr}, req)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode == http.StatusOK {
		return nil
	}
	reason, _ := io.ReadAll(io.LimitReader(reply.Body, maxReasonBytes)) // the status is answer enough
	return errors.New(strings.TrimSpace(string(reason)))
}
