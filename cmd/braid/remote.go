package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	"connectrpc.com/connect/v2"
	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/auth/pki"
	"github.com/braid/braid/internal/node"
	"github.com/braid/braid/internal/rpc"
)

const defaultAddr = node.DefaultListen

// remote holds the flags of the commands that call a cluster.
type remote struct {
	output
	addrs  []string
	token  string
	useTLS bool
	caFile string
}

// remoteFlags adds --addr, -o and the credentials to cmd and its subcommands.
func remoteFlags(cmd *cobra.Command) *remote {
	r := &remote{output: outputFlag(cmd)}
	flags := cmd.PersistentFlags()
	flags.StringSliceVar(&r.addrs, "addr", []string{defaultAddr}, "`host:port` of any nodes of the cluster")
	flags.StringVar(&r.token, "token", "", "token for a secured cluster; BRAID_TOKEN keeps it out of the process list")
	flags.StringVar(&r.caFile, "tls-ca", "", "connect with TLS, trusting the authority in this PEM `file`")
	flags.BoolVar(&r.useTLS, "tls", false, "connect with TLS, trusting the system's authorities")
	return r
}

// tlsConfig returns nil when the flags ask for no TLS.
func (r *remote) tlsConfig() (*tls.Config, error) {
	if r.caFile == "" {
		if r.useTLS {
			return &tls.Config{}, nil
		}
		return nil, nil
	}
	roots, err := pki.ReadAuthorities(r.caFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-ca: %w", err)
	}
	return &tls.Config{RootCAs: roots}, nil
}

// dial returns a client of whichever address answers first. Any node serves
// every public procedure. The connection lasts as long as ctx.
func (r *remote) dial(ctx context.Context) (*connect.Client, error) {
	if len(r.addrs) == 0 {
		return nil, usageErrorf("--addr is empty; give a host and port such as %s", defaultAddr)
	}
	for _, addr := range r.addrs {
		if _, _, err := net.SplitHostPort(addr); err != nil || strings.Contains(addr, "/") {
			return nil, usageErrorf("--addr %q is not a host and port such as %s", addr, defaultAddr)
		}
	}
	secure, err := r.tlsConfig()
	if err != nil {
		return nil, err
	}
	pool := rpc.NewPool(rpc.PoolConfig{TLS: secure, Token: r.token})
	context.AfterFunc(ctx, pool.Close)

	type answer struct {
		target rpc.Target
		err    error
	}
	answers := make(chan answer, len(r.addrs))
	for _, addr := range r.addrs {
		target := rpc.Target{Addr: addr}
		go func() { answers <- answer{target, probe(ctx, pool, target)} }()
	}
	var failures []error
	for range r.addrs {
		a := <-answers
		if a.err == nil {
			return pool.Client(rpc.Control, a.target), nil
		}
		failures = append(failures, a.err)
	}
	return nil, errors.Join(failures...)
}

// probe checks that a node listens at target, and explains a failure.
func probe(ctx context.Context, pool *rpc.Pool, target rpc.Target) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "/livez", nil)
	if err != nil {
		return err
	}
	reply, err := pool.RoundTrip(rpc.Control, target, req)
	if err == nil {
		return reply.Body.Close()
	}
	_, undialled := errors.AsType[*rpc.DialError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, plain := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case untrusted:
		return fmt.Errorf("%w; give the cluster's authority with --tls-ca, and an --addr that its certificate names", err)
	case plain:
		return fmt.Errorf("%s does not use TLS; leave out --tls and --tls-ca", target.Addr)
	case undialled:
		return fmt.Errorf("%w; start a cluster with `braid dev`, or name a running one with --addr", err)
	}
	return fmt.Errorf("%s does not answer like a Braid node (%w); check --addr, and add --tls-ca if the cluster uses TLS", target.Addr, err)
}
