package client

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
)

const (
	// detourAfter is how long a node's own address may be silent before calls go through an entry.
	detourAfter = 250 * time.Millisecond
	// detourFor is how long it is until such an address is tried again.
	detourFor = 30 * time.Second
)

// network is a client's way to the cluster's processes.
type network interface {
	client(rpc.Class, rpc.Target) (*connect.Client, error)
	// reach finds a way to a node that the cluster has named.
	reach(context.Context, *logv1.Node) rpc.Target
	// lost reports that the way to a node has failed.
	lost(node string)
	// learn offers a node as an entry.
	learn(*logv1.Node)
	close()
}

// inside is the network of a node's own client.
type inside struct{ peers Peers }

func (n inside) client(class rpc.Class, target rpc.Target) (*connect.Client, error) {
	return n.peers.Client(class, target.Node)
}

func (inside) reach(_ context.Context, node *logv1.Node) rpc.Target {
	return rpc.Target{Node: node.GetId()}
}

func (inside) lost(string)       {}
func (inside) learn(*logv1.Node) {}
func (inside) close()            {}

// outside is the network of an application, which may be unable to reach the addresses that
// the nodes advertise.
type outside struct {
	pool    *rpc.Pool
	entries *entries
	tasks   *notify.Tasks

	mu     sync.Mutex
	probes map[string]*probe // by node
}

// probe is one try of a node's own address.
type probe struct {
	addr   string
	began  time.Time
	done   chan struct{}
	direct bool // guarded by outside.mu
}

func (n *outside) client(class rpc.Class, target rpc.Target) (*connect.Client, error) {
	return n.pool.Client(class, target), nil
}

func (n *outside) reach(ctx context.Context, node *logv1.Node) rpc.Target {
	target := rpc.Target{Node: node.GetId(), Addr: node.GetAddress()}
	if target.Addr != "" && n.answers(ctx, target) {
		return target
	}
	entry, _ := n.entries.best()
	return rpc.Target{Node: target.Node, Addr: entry.Addr, Via: true}
}

// answers reports whether the node is known to answer at its own address. It waits briefly
// for a first probe, and not at all for the repeat of one that failed.
func (n *outside) answers(ctx context.Context, target rpc.Target) bool {
	n.mu.Lock()
	p, known := n.probes[target.Node]
	known = known && p.addr == target.Addr
	repeat := known && !p.direct && time.Since(p.began) > detourFor
	if !known || repeat {
		p = &probe{addr: target.Addr, began: time.Now(), done: make(chan struct{})}
		n.probes[target.Node] = p
		n.tasks.Go(func(ctx context.Context) { n.probe(ctx, target, p) })
	}
	n.mu.Unlock()
	if patience := detourAfter - time.Since(p.began); patience > 0 && !repeat {
		notify.Wait(ctx, p.done, patience)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return p.direct
}

func (n *outside) probe(ctx context.Context, target rpc.Target, p *probe) {
	defer close(p.done)
	_, err := ping(ctx, n.pool.Client(rpc.Append, target))
	n.mu.Lock()
	defer n.mu.Unlock()
	p.direct = err == nil
}

// ping appends nothing. A process other than the one that peer names refuses it as unavailable.
func ping(ctx context.Context, peer *connect.Client) (none struct{}, _ error) {
	call, err := logv1connect.NewBatchServiceClient(peer).Append(ctx)
	if err != nil {
		return none, err
	}
	defer call.Close()
	if err = call.CloseSend(); err == nil {
		_, err = call.Receive()
	}
	if errors.Is(err, io.EOF) || connect.CodeOf(err) == connect.CodePermissionDenied {
		return none, nil
	}
	return none, err
}

func (n *outside) lost(node string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.probes, node)
}

func (n *outside) learn(node *logv1.Node) {
	if node.GetAlive() && node.GetAddress() != "" {
		n.entries.learn(rpc.Target{Node: node.GetId(), Addr: node.GetAddress()})
	}
}

func (n *outside) close() { n.pool.Close() }
