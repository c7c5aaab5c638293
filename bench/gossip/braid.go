package main

import (
	"context"
	"crypto/rand"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectinprocess"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/braid/braid/internal/rpc"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/gen/braid/membership/v1/membershipv1connect"
	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/membership"
)

const port = ":7400"

// agents runs Braid's membership service.
type agents struct {
	*world
	byName sync.Map // of *agent
	ring   ring.Topology
}

type agent struct {
	id     string
	server *connect.Server
	// pool, while it is set, carries the agent's calls over HTTP/2.
	pool atomic.Pointer[rpc.Pool]
	stop func()
}

func newAgents(w *world) *agents {
	first, err := ring.New(ring.Genesis{
		ClusterID: rand.Text(),
		Etcd:      rand.Text(),
		Vnodes:    []ring.Vnode{{ID: 1, Arc: keyspace.All(), Nodes: []string{rand.Text()}}},
	})
	w.check(err)
	return &agents{world: w, ring: first}
}

func (a *agents) agent(name string) *agent {
	found, _ := a.byName.Load(name)
	return found.(*agent)
}

func (a *agents) start(name string) {
	self := &agent{id: rand.Text(), server: connect.NewServer()}
	service, err := membership.New(membership.Config{
		Node:        self.id,
		Name:        name,
		PeerAddress: name + port,
		Version:     "v1.0.0",
		Services:    []membershipv1.Service{membershipv1.Service_SERVICE_MEMBERSHIP, membershipv1.Service_SERVICE_REPLICATION},
		Attributes:  map[string]string{"rack": "r1"},
		Join:        []string{seed + port},
		FS:          vfs.NewMem(),
		Dir:         "/membership",
		SetCluster:  func(string) error { return nil },
		Logger:      slog.New(observer{a.world, name}),
		Dial: func(class rpc.Class, target rpc.Target) *connect.Client {
			if pool := self.pool.Load(); pool != nil {
				return pool.Client(class, target)
			}
			to := strings.TrimSuffix(target.Addr, port)
			return connect.NewClient(link{a.world, name, to, connectinprocess.New(a.agent(to).server)})
		},
	})
	a.check(err)
	service.Register(self.server)
	a.byName.Store(name, self)
	if name == seed {
		a.offer(seed)
	}

	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- service.Run(ctx) }()
	self.stop = func() {
		cancel()
		if err := <-done; err != nil {
			a.Error(err)
		}
	}
}

func (a *agents) stop(name string) { a.agent(name).stop() }

// change publishes the next version of the ring.
func (a *agents) change(name string) {
	var err error
	a.ring, err = a.ring.WithSettings(a.ring.Settings())
	a.check(err)
	a.offer(name)
}

func (a *agents) offer(name string) {
	client := connect.NewClient(connectinprocess.New(a.agent(name).server))
	_, err := membershipv1connect.NewPeerRingServiceClient(client).Offer(a.Context(), &membershipv1.OfferRequest{Ring: a.ring.Proto()})
	a.check(err)
}

// observer reads what an agent learns from its log. Watching would copy a thousand members to a
// thousand watchers at each change.
type observer struct {
	*world
	name string
}

func (observer) Enabled(context.Context, slog.Level) bool { return true }
func (o observer) WithAttrs([]slog.Attr) slog.Handler     { return o }
func (o observer) WithGroup(string) slog.Handler          { return o }

func (o observer) Handle(_ context.Context, r slog.Record) error {
	switch {
	case r.Message == "took a new ring":
		o.changes.Add(1)
	case r.Message == "member is alive" && r.Level == slog.LevelInfo:
		o.joins.Add(1)
	case r.Message == "member is dead":
		for attr := range r.Attrs {
			if attr.Key == "member" {
				o.sawDeath(o.name, attr.Value.String())
			}
		}
	}
	return nil
}
