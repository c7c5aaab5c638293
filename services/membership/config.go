package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/braid/braid/internal/rpc"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
)

// Config describes this member, and hands in its disk and network.
type Config struct {
	// Node is the node id, the member's only identity.
	Node string
	Name string
	// PeerAddress is the host:port that other members dial. ClientAddress defaults to it.
	PeerAddress, ClientAddress string
	Version                    string
	Services                   []membershipv1.Service
	// Attributes apply at the first start. Later, only those that differ from the previous start's
	// do, so that a restart does not undo SetAttributes.
	Attributes map[string]string

	// Join lists the host:port of seeds, which may include this process.
	Join []string
	// Resolve returns the addresses of a seed's host, so that a name can stand for several members.
	// When it is nil, names go to the network as they are.
	Resolve func(ctx context.Context, host string) ([]string, error)
	// Dial is usually the Client method of an rpc.Pool.
	Dial func(rpc.Class, rpc.Target) *connect.Client

	// Dir is a directory in FS that the service creates and has to itself.
	FS  vfs.FS
	Dir string
	// Cluster is the id of the cluster that this node belongs to, empty if it has seen no ring yet.
	Cluster string
	// SetCluster durably records the cluster id. It is called before the first ring is accepted.
	SetCluster func(id string) error

	// Logger and MeterProvider default to discarding.
	Logger        *slog.Logger
	MeterProvider metric.MeterProvider
}

const (
	probeInterval = 500 * time.Millisecond
	// probeTimeout is the wait for a direct ping before other members are asked to try.
	probeTimeout = 200 * time.Millisecond
	// suspicionTimeout is the least time that a suspect has to refute. Its last ping adds to that.
	suspicionTimeout = 1250 * time.Millisecond

	// fanout is how many members are asked at a time: to pass news on, to ping, or to sync.
	fanout         = 3
	spreadInterval = 50 * time.Millisecond
	rumoursPerPing = 16

	repairInterval = time.Second
	// fullSyncInterval holds up to ten members. Beyond, it grows with the size of a sync.
	fullSyncInterval = 30 * time.Second
	// exchangeTimeout bounds the exchange of a whole view or ring.
	exchangeTimeout = 3 * time.Second
	leaveTimeout    = 250 * time.Millisecond

	forgetRemovedAfter   = time.Minute
	forgetStatelessAfter = time.Hour
)

func (c Config) withDefaults() Config {
	c.ClientAddress = cmp.Or(c.ClientAddress, c.PeerAddress)
	if c.Resolve == nil {
		c.Resolve = func(_ context.Context, host string) ([]string, error) { return []string{host}, nil }
	}
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	if c.MeterProvider == nil {
		c.MeterProvider = noop.NewMeterProvider()
	}
	return c
}

func (c Config) validate() error {
	if c.Node == "" || c.PeerAddress == "" || c.Dial == nil || c.FS == nil || c.SetCluster == nil {
		return errors.New("membership needs a Node, PeerAddress, Dial, FS and SetCluster")
	}
	for _, seed := range c.Join {
		if host, port, err := net.SplitHostPort(seed); err != nil || host == "" || port == "" {
			return fmt.Errorf("cannot join %q: give a host and a port, such as 10.0.0.1:7400", seed)
		}
	}
	return nil
}
