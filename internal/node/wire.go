package node

import (
	"context"
	"slices"

	"connectrpc.com/connect/v2"
	"connectrpc.com/grpcreflect/v2"

	"github.com/braid/braid/internal/auth"
	"github.com/braid/braid/internal/auth/revocation"
	"github.com/braid/braid/internal/buildinfo"
	"github.com/braid/braid/internal/datadir"
	"github.com/braid/braid/internal/directory"
	"github.com/braid/braid/internal/rpc"
	"github.com/braid/braid/services/membership"
	"github.com/braid/braid/services/rebalancer"
	"github.com/braid/braid/services/rebalancer/status"
	"github.com/braid/braid/services/replication"
	"github.com/braid/braid/services/topology"
)

// revokedFile, in the data directory, lists the revoked tokens.
const revokedFile = "revoked.json"

// wire builds everything between the open port and the open data directory.
func (n *Node) wire(ctx context.Context) (err error) {
	var revoked *revocation.List
	if n.keyring != nil {
		if revoked, err = revocation.Open(n.cfg.FS, n.cfg.FS.PathJoin(n.cfg.DataDir, revokedFile)); err != nil {
			return err
		}
	}
	guard := auth.NewGuard(auth.Config{Keyring: n.keyring, Revoked: revoked, Logger: n.log})
	server, err := n.wireCalls(guard)
	if err != nil {
		return err
	}
	if err := n.wireMembership(server); err != nil {
		return err
	}
	n.wireOwnServices(server, revoked)
	if err := n.wireControlPlane(ctx, server); err != nil {
		return err
	}
	if err := n.wireReplication(server); err != nil {
		return err
	}
	n.front, err = newFront(n, server, guard)
	return err
}

// wireCalls makes the dispatcher of incoming calls and the pool for outgoing ones.
func (n *Node) wireCalls(guard *auth.Guard) (*connect.Server, error) {
	observeServer, err := n.cfg.Telemetry.ServerInterceptors()
	if err != nil {
		return nil, err
	}
	observeClient, err := n.cfg.Telemetry.ClientInterceptors()
	if err != nil {
		return nil, err
	}
	server := connect.NewServer(slices.Concat(
		observeServer, []connect.ServerInterceptor{explainCut, guard.Intercept}, n.cfg.ServerInterceptors)...)
	pool := rpc.PoolConfig{
		Network:      n.cfg.Network,
		Self:         n.ID(),
		Server:       server,
		Cluster:      n.dir.Cluster,
		Interceptors: slices.Concat(observeClient, n.cfg.ClientInterceptors),
	}
	if n.keyring != nil {
		pool.TLS = n.keyring.PeerTLS()
	}
	n.pool = rpc.NewPool(pool)
	n.directory = directory.New(directory.Config{Self: n.ID(), Pool: n.pool})
	return server, nil
}

func (n *Node) wireMembership(server *connect.Server) error {
	dir, _, err := n.dir.Prepare(datadir.Membership)
	if err != nil {
		return err
	}
	agent, err := membership.New(membership.Config{
		Node:          n.ID(),
		Name:          n.cfg.Name,
		PeerAddress:   n.cfg.Advertise,
		ClientAddress: n.cfg.ClientAdvertise,
		Version:       buildinfo.Version(),
		Services:      n.cfg.Services,
		Attributes:    n.cfg.Attributes,
		Join:          n.cfg.Join,
		Resolve:       n.cfg.resolve,
		Dial:          n.pool.Client,
		FS:            n.cfg.FS,
		Dir:           dir,
		Cluster:       n.dir.Cluster(),
		SetCluster:    n.dir.SetCluster,
		Logger:        n.log,
		MeterProvider: n.cfg.Telemetry.MeterProvider,
	})
	if err != nil {
		return err
	}
	n.host(server, "membership", n.core, agent)
	n.services = append(n.services, service{name: "directory", stage: n.core, run: n.directory.Run})
	return nil
}

// wireOwnServices adds what every node serves itself, whatever else is down.
func (n *Node) wireOwnServices(server *connect.Server, revoked *revocation.List) {
	status.New(n.directory).Register(server)
	grpcreflect.Register(server, grpcreflect.WithNamer(grpcreflect.NamerFunc(publicServices)))

	tokens := revocation.New(revocation.Config{Node: n.ID(), List: revoked, Directory: n.directory, Logger: n.log})
	tokens.Register(server)
	n.services = append(n.services, service{name: "tokens", stage: n.rest, run: tokens.Run})
	if n.keyring != nil {
		n.services = append(n.services, service{name: "keyring", stage: n.rest, run: func(ctx context.Context) error {
			n.keyring.Run(ctx, n.log)
			return nil
		}})
	}
}

func (n *Node) wireControlPlane(ctx context.Context, server *connect.Server) error {
	if !n.cfg.needsEtcd() {
		return nil
	}
	store, err := n.openEtcd(ctx)
	if err != nil {
		return err
	}
	if n.cfg.hosts(Topology) {
		s, err := topology.New(topology.Config{Directory: n.directory, Etcd: store, Logger: n.log})
		if err != nil {
			return err
		}
		n.host(server, "topology", n.rest, s)
	}
	if n.cfg.hosts(Rebalancer) {
		cfg, observe := n.cfg.Rebalancer, n.cfg.Telemetry.OrNoop()
		cfg.Node, cfg.Directory, cfg.Etcd = n.ID(), n.directory, store
		cfg.Logger, cfg.TracerProvider, cfg.MeterProvider = n.log, observe.TracerProvider, observe.MeterProvider
		s, err := rebalancer.New(cfg)
		if err != nil {
			return err
		}
		n.host(server, "rebalancer", n.rest, s)
	}
	return nil
}

func (n *Node) wireReplication(server *connect.Server) (err error) {
	if !n.cfg.hosts(Replication) {
		return nil
	}
	cfg, observe := n.cfg.Replication, n.cfg.Telemetry.OrNoop()
	if cfg.Dir, cfg.Fresh, err = n.dir.Prepare(datadir.Replication); err != nil {
		return err
	}
	cfg.Node, cfg.FS, cfg.Directory, cfg.Local = n.ID(), n.cfg.FS, n.directory, n.pool.Local()
	cfg.Logger, cfg.TracerProvider, cfg.MeterProvider = n.log, observe.TracerProvider, observe.MeterProvider
	s, err := replication.New(cfg)
	if err != nil {
		return err
	}
	n.host(server, "replication", n.rest, s)
	n.handOver = s.HandOver
	return n.dir.MarkCreated(datadir.Replication)
}
