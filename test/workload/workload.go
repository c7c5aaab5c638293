// Package workload plays the clients of a cluster under test, simulated or real, and writes all
// that they ask and are told into a history.
//
// It must never judge that history, and never hide a failure by a retry that a user's program
// would not make.
package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
	"github.com/braid/braid/pkg/client"
	"github.com/braid/braid/test/check"
)

const (
	// keys is few, so that writers meet on each.
	keys = 8
	// callTimeout is how long a caller of the plain API waits before it tries another node.
	callTimeout = 2 * time.Second
	retryPause  = 100 * time.Millisecond
)

// Config says how to reach a cluster.
type Config struct {
	// Network defaults to TCP.
	Network rpc.Network
	Addrs   []string
	History *check.History
	Seed    uint64
}

// Workload is all the clients of one test. It is safe for concurrent use.
type Workload struct {
	Config
	// Client is the one that the workload uses. What others do with it is not in the history.
	Client *client.Client

	pool   *rpc.Pool
	tasks  *notify.Tasks
	serial atomic.Uint64
	// The names of the topics that were written or read, and of those that CallTopic has called.
	used, contested sync.Map

	stopping context.Context // ends when the loops are to finish their turn
	stop     context.CancelFunc
	loops    sync.WaitGroup

	mu      sync.Mutex
	errs    []error
	tailers []*tailer
}

// New returns a workload that does nothing yet. It must be closed.
func New(cfg Config) (*Workload, error) {
	c, err := client.New(client.Config{Addrs: cfg.Addrs, Network: cfg.Network})
	if err != nil {
		return nil, err
	}
	w := &Workload{Config: cfg, Client: c, pool: rpc.NewPool(rpc.PoolConfig{Network: cfg.Network}), tasks: notify.NewTasks(context.Background())}
	w.stopping, w.stop = context.WithCancel(context.Background())
	return w, nil
}

// Stop lets all but the tailers finish what they have begun, and returns the first errors that
// clients were shown.
func (w *Workload) Stop() error {
	w.stop()
	w.loops.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	return errors.Join(w.errs[:min(len(w.errs), 3)]...)
}

// Close cuts the clients off.
func (w *Workload) Close() {
	w.stop()
	w.tasks.Stop()
	w.Client.Close()
	w.pool.Close()
}

// repeat runs turn again and again, with pauses of the given mean, until it fails or Stop is called.
func (w *Workload) repeat(pause time.Duration, turn func(context.Context, *rand.Rand) error) {
	rng := w.newRand()
	w.loops.Add(1)
	w.tasks.Go(func(ctx context.Context) {
		defer w.loops.Done()
		for notify.Wait(w.stopping, nil, time.Duration(rng.Int64N(int64(2*pause)))) {
			if err := turn(ctx, rng); err != nil {
				w.fail(err)
				return
			}
		}
	})
}

// fail notes an error that a client was shown, if there is one.
func (w *Workload) fail(err error) {
	if err == nil {
		return
	}
	w.History.Notef("a client failed: %v", err)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.errs = append(w.errs, err)
}

func (w *Workload) newRand() *rand.Rand { return rand.New(rand.NewPCG(w.Seed, w.serial.Add(1))) }

func (w *Workload) newName(role string) string { return fmt.Sprint(role, w.serial.Add(1)) }

// conn reaches the node whose turn it is.
func (w *Workload) conn(turn int) *connect.Client {
	return w.pool.Client(rpc.Control, rpc.Target{Addr: w.Addrs[turn%len(w.Addrs)]})
}

func names(set *sync.Map) (sorted []string) {
	for name := range set.Range {
		sorted = append(sorted, name.(string))
	}
	slices.Sort(sorted)
	return sorted
}

// beginWrite makes up a record, and returns it with its value. Some span several disk blocks, so
// that a power cut can tear them.
func (w *Workload) beginWrite(rng *rand.Rand, topic, writer string) (*check.Write, []byte) {
	w.used.Store(topic, true)
	padding := rng.IntN(64)
	if rng.IntN(32) == 0 {
		padding = rng.IntN(6 << 10)
	}
	record := check.Record{Key: fmt.Sprint("k", rng.IntN(keys)), ID: fmt.Sprint(writer, "-", w.serial.Add(1))}
	return w.History.BeginWrite(topic, writer, record), fmt.Appendf(nil, "%s %d %s", record.ID, padding, strings.Repeat(".", padding))
}

// received is the record that a key and value stand for. A value that was changed on the way
// becomes an ID that nobody wrote.
func received(key, value []byte) check.Record {
	id, rest, _ := strings.Cut(string(value), " ")
	size, padding, _ := strings.Cut(rest, " ")
	if size != fmt.Sprint(len(padding)) || strings.Trim(padding, ".") != "" {
		id = "garbled " + id
	}
	return check.Record{Key: string(key), ID: id}
}
