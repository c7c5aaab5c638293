package node

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// The steps of a graceful stop.
const (
	handOverTimeout = 4 * time.Second
	// finishTimeout is for unary calls to finish, and cancelTimeout for the
	// cancelled rest to send their errors.
	finishTimeout = 2 * time.Second
	cancelTimeout = time.Second
	// ShutdownTimeout is enough for Close, unless the disk hangs.
	ShutdownTimeout = 10 * time.Second
)

// manner is how a node stops.
type manner int

const (
	abruptly manner = iota
	together        // with the rest of its cluster, so there is nobody to hand over to
	handingOver
)

// stop begins the node's end. The first reason counts.
func (n *Node) stop(how manner, err error) {
	n.stopOnce.Do(func() {
		n.manner, n.err = how, err
		close(n.stopping)
	})
}

func (n *Node) supervise() {
	defer close(n.done)
	<-n.stopping
	if n.manner != abruptly {
		n.drain()
	}
	n.release()
}

// drain gives the node's duties away, lets its calls end, and leaves the cluster.
func (n *Node) drain() {
	if n.handOver != nil && n.manner == handingOver {
		ctx, cancel := context.WithTimeout(n.killed, handOverTimeout)
		if err := n.handOver(ctx); err != nil {
			n.log.Warn("could not hand everything over; the cluster will fail over instead", "error", err)
		}
		cancel()
	}
	n.front.endStreams()
	defer time.AfterFunc(finishTimeout, n.front.endCalls).Stop()
	ctx, cancel := context.WithTimeout(n.killed, finishTimeout+cancelTimeout)
	defer cancel()
	n.server.Shutdown(ctx)
	n.rest.Stop()
	n.core.Stop()
}

// release frees whatever is open. The network goes first, so that the cluster
// hears nothing more of this node.
func (n *Node) release() {
	n.kill()
	if n.pool != nil {
		n.pool.Close()
	}
	if n.server != nil {
		n.server.Close()
	}
	// A service closes its stores only by running, so even after a failed start.
	n.startServices(n.core)
	n.startServices(n.rest)
	n.rest.Stop()
	n.core.Stop()
	for _, cleanup := range slices.Backward(n.cleanups) {
		cleanup()
	}
}

// Close stops the node in good order: it hands over its segments and vnodes,
// ends its streams, finishes its calls and tells the cluster that it has left.
// It returns the error that stopped the node, if one did. When ctx ends first,
// Close stops waiting and the rest is abrupt.
func (n *Node) Close(ctx context.Context) error { return n.close(ctx, handingOver) }

// CloseWithCluster is Close for when the whole cluster stops: it hands nothing over.
func (n *Node) CloseWithCluster(ctx context.Context) error { return n.close(ctx, together) }

func (n *Node) close(ctx context.Context, how manner) error {
	n.stop(how, nil)
	select {
	case <-n.done:
		return n.err
	case <-ctx.Done():
		n.kill()
		return fmt.Errorf("node %s did not stop in time; its disk may be stalled", n.cfg.Name)
	}
}

// Kill stops the node as a crash would seem to its peers, and waits for it.
func (n *Node) Kill() {
	n.pool.Close()
	n.stop(abruptly, nil)
	n.kill()
	<-n.done
}

// Done is closed once the node has stopped.
func (n *Node) Done() <-chan struct{} { return n.done }

// Stopping is closed as soon as the node begins to stop.
func (n *Node) Stopping() <-chan struct{} { return n.stopping }

// Err returns the failure that stopped the node, if any.
func (n *Node) Err() error {
	select {
	case <-n.stopping:
		return n.err
	default:
		return nil
	}
}
