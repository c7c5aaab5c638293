// Package operator does the work of the commands that operate a cluster: it finds a node that
// answers, repeats what may pass, and follows long work to its end. Its errors name the flags.
//
// It uses only the public API, and keeps nothing that the cluster needs: the work goes on without it.
package operator

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/rpc"
	"github.com/braid/braid/pkg/gen/braid/auth/v1/authv1connect"
	"github.com/braid/braid/pkg/gen/braid/membership/v1/membershipv1connect"
	"github.com/braid/braid/pkg/gen/braid/rebalancer/v1/rebalancerv1connect"
	"github.com/braid/braid/pkg/gen/braid/topology/v1/topologyv1connect"
)

const (
	readyTimeout   = 5 * time.Second
	maxReasonBytes = 1 << 10
)

var errNobodyListens = errors.New("start a cluster with `braid dev`, or name a running one with --addr")

// Config says how to reach a cluster.
type Config struct {
	Addrs []string
	TLS   *tls.Config
	Token string
	// Network defaults to TCP.
	Network rpc.Network
	// Timeout is how long a call is repeated while the cluster cannot serve it.
	Timeout time.Duration
	// Progress gets a line whenever long work has news.
	Progress io.Writer
}

// Cluster calls a cluster through one of its nodes, any of which serves every public procedure.
// It is not safe for concurrent use.
type Cluster struct {
	cfg    Config
	pool   *rpc.Pool
	client *connect.Client // nil until a node has answered
	told   string
}

// New returns a cluster that is not connected yet, and must be closed.
func New(cfg Config) *Cluster {
	return &Cluster{cfg: cfg, pool: rpc.NewPool(rpc.PoolConfig{Network: cfg.Network, TLS: cfg.TLS, Token: cfg.Token})}
}

// Close ends the connections.
func (c *Cluster) Close() { c.pool.Close() }

// Connect chooses the address that answers first. The calls that wait do so by themselves.
func (c *Cluster) Connect(ctx context.Context) error {
	type answer struct {
		target rpc.Target
		err    error
	}
	answers := make(chan answer, len(c.cfg.Addrs))
	for _, addr := range c.cfg.Addrs {
		target := rpc.Target{Addr: addr}
		go func() { answers <- answer{target, c.probe(ctx, target)} }()
	}
	var failures []error
	for range c.cfg.Addrs {
		a := <-answers
		if a.err == nil {
			c.client = c.pool.Client(rpc.Control, a.target)
			return nil
		}
		failures = append(failures, a.err)
	}
	return errors.Join(failures...)
}

// probe checks that a node listens at target, and explains a failure.
func (c *Cluster) probe(ctx context.Context, target rpc.Target) error {
	reply, err := c.get(ctx, target, "/livez")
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
		return fmt.Errorf("%w; %w", err, errNobodyListens)
	}
	return fmt.Errorf("%s does not answer like a Braid node (%w); check --addr, and add --tls-ca if the cluster uses TLS", target.Addr, err)
}

// Ready returns nil if the node at each address is ready to serve.
func (c *Cluster) Ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	for _, addr := range c.cfg.Addrs {
		if err := c.askReady(ctx, addr); err != nil {
			return fmt.Errorf("%s is not ready: %w", addr, err)
		}
	}
	return nil
}

func (c *Cluster) askReady(ctx context.Context, addr string) error {
	reply, err := c.get(ctx, rpc.Target{Addr: addr}, "/readyz")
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

func (c *Cluster) get(ctx context.Context, target rpc.Target, path string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, path, nil)
	if err != nil {
		return nil, err
	}
	return c.pool.RoundTrip(rpc.Control, target, req)
}

// Rebalancer is for the calls that need no following.
func (c *Cluster) Rebalancer() rebalancerv1connect.RebalancerServiceClient {
	return rebalancerv1connect.NewRebalancerServiceClient(c.client)
}

// Membership gives the connected node's view of the members.
func (c *Cluster) Membership() membershipv1connect.MembershipServiceClient {
	return membershipv1connect.NewMembershipServiceClient(c.client)
}

// Topology gives the ring.
func (c *Cluster) Topology() topologyv1connect.TopologyServiceClient {
	return topologyv1connect.NewTopologyServiceClient(c.client)
}

// Tokens revokes tokens, and lists those that are.
func (c *Cluster) Tokens() authv1connect.TokenServiceClient {
	return authv1connect.NewTokenServiceClient(c.client)
}
