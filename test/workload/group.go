package workload

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/pkg/client"
	"github.com/braid/braid/test/check"
)

// Group is a consumer group at work. The history has it as one reader, of each record as it is
// first handled, so a record that it misses or takes out of order is judged like any other.
type Group struct {
	Topic, Name string

	workload *Workload
	read     *check.Read
	tailer   *tailer

	mu      sync.Mutex
	handled map[check.Record]bool
	repeats int
}

// NewGroup returns a group with no members. By the audit it must have handled the whole topic.
func (w *Workload) NewGroup(topic, name string) *Group {
	w.used.Store(topic, true)
	g := &Group{
		Topic: topic, Name: name, workload: w, read: w.History.BeginRead(topic, "group "+name),
		tailer: &tailer{topic: topic}, handled: map[check.Record]bool{},
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tailers = append(w.tailers, g.tailer)
	return g
}

// Counts tells how many different records the group has handled, and how many more times it did.
func (g *Group) Counts() (records, repeats int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.handled), g.repeats
}

func (g *Group) handle(record check.Record) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.handled[record] {
		g.repeats++
		return
	}
	g.handled[record] = true
	g.workload.History.Receive(g.read, record)
	g.tailer.records.Add(1)
}

// Member is one process that reads for a group.
type Member struct {
	client *client.Client
	cancel context.CancelFunc
	stalls chan time.Duration
	dead   atomic.Bool
	done   chan struct{}
}

// Join starts a member, which takes delay over each record. It may be shown no error but that
// its last commit failed.
func (g *Group) Join(cfg client.MemberConfig, delay time.Duration) (*Member, error) {
	w := g.workload
	c, err := client.New(client.Config{Addrs: w.Addrs, Network: w.Network})
	if err != nil {
		return nil, err
	}
	staying, cancel := context.WithCancel(context.Background())
	m := &Member{client: c, cancel: cancel, stalls: make(chan time.Duration, 1), done: make(chan struct{})}
	w.tasks.Go(func(ctx context.Context) {
		defer close(m.done)
		defer c.Close()
		defer context.AfterFunc(ctx, m.die)()
		// A client that has never reached the cluster fails at once, and a user would start it again.
		_ = check.Eventually(staying, client.DefaultTimeout, func(ctx context.Context) error {
			_, err := c.Seek(ctx, g.Topic, client.Start())
			return err
		})
		err := c.ConsumeGroup(staying, g.Topic, g.Name, cfg, func(ctx context.Context, d *client.Delivery) error {
			busy := delay
			select {
			case busy = <-m.stalls:
			default:
			}
			if busy > 0 && !notify.Wait(ctx, nil, busy) {
				return ctx.Err()
			}
			g.handle(received(d.Key, d.Value))
			return nil
		})
		if staying.Err() == nil && !m.dead.Load() {
			w.fail(fmt.Errorf("a member of %s stopped: %w", g.read, err))
		}
	})
	return m, nil
}

// Leave has the member leave cleanly, and waits until it has.
func (m *Member) Leave() {
	m.cancel()
	<-m.done
}

// Kill breaks the member's connections, so that it commits nothing more and says no goodbye.
func (m *Member) Kill() {
	m.die()
	<-m.done
}

func (m *Member) die() {
	m.dead.Store(true)
	m.client.Close()
	m.cancel()
}

// Stall has the member take this long over its next record.
func (m *Member) Stall(duration time.Duration) {
	select {
	case m.stalls <- duration:
	default:
	}
}
