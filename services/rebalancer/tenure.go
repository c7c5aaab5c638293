package rebalancer

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/braid/braid/internal/etcd"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/rebalancer/survey"
)

const (
	// A round follows each change of the directory, and otherwise comes this often.
	roundInterval = 2 * time.Second
	// Gossip can change the directory far more often than the nodes should be surveyed.
	roundGap = 100 * time.Millisecond
	// solitude is how long a holder that sees no other member keeps the lease from a rival.
	solitude = 2 * time.Second
)

var errLeaseLost = errors.New("the lease has ended")

// tenure is one holding of the lease. Its goroutine makes one change at a time, whether that is
// its own idea or an operator's.
type tenure struct {
	*Service
	lease   etcd.Lease
	jobs    chan func(context.Context)
	ended   chan struct{}
	trouble atomic.Value // string: why the last round failed

	// The rest belongs to the goroutine.
	resign context.CancelCauseFunc
	etcdID string
	// contested is set while another rebalancer waits for the lease.
	contested bool
	// heard is when the tenure began, or last had another live member in sight.
	heard time.Time
	// ring is what this tenure last published. It is zero while the tenure may not write.
	ring ring.Topology
	// seen is the highest epoch met on any vnode.
	seen      ring.Epoch
	due       map[string]time.Time // when each planned move or transfer may be made
	downSince map[string]time.Time
	nextSplit time.Time // no split begins before this
}

func newTenure(s *Service, lease etcd.Lease) *tenure {
	t := &tenure{Service: s, lease: lease, jobs: make(chan func(context.Context)), ended: make(chan struct{}), heard: time.Now()}
	t.trouble.Store("")
	return t
}

// run works until the lease or ctx ends, and returns why.
func (t *tenure) run(ctx context.Context) error {
	defer close(t.ended)
	defer t.metrics.planned.Record(ctx, 0)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, t.resign = context.WithCancelCause(ctx)
	watcher.Go(func() {
		select {
		case <-t.lease.Lost:
			t.resign(errLeaseLost)
		case <-ctx.Done():
		}
	})

	for ctx.Err() == nil {
		changed := t.dir.Changed()
		before := t.ring.Version()
		t.note(ctx, t.round(ctx))
		if t.ring.Version() > before {
			// One step often makes way for another, so go on at once, but let an operator in.
			select {
			case job := <-t.jobs:
				job(ctx)
			default:
			}
		} else if t.rest(ctx, roundGap, nil) {
			t.rest(ctx, roundInterval-roundGap, changed)
		}
	}
	return context.Cause(ctx)
}

// rest reports whether d passed undisturbed. It runs a job if one comes.
func (t *tenure) rest(ctx context.Context, d time.Duration, changed <-chan struct{}) bool {
	select {
	case <-time.After(d):
		return true
	case job := <-t.jobs:
		job(ctx)
	case <-changed:
	case <-ctx.Done():
	}
	return false
}

// round takes the cluster a few steps towards what the ring's settings ask for. The steps are
// independent, so that one vnode in trouble does not hold up the others.
func (t *tenure) round(ctx context.Context) error {
	t.yieldIfCutOff()
	if err := t.takeOver(ctx); err != nil || t.ring.IsZero() {
		return err
	}
	if t.ring.Forming() {
		return t.form(ctx)
	}
	picture := survey.Take(ctx, t.dir, t.ring)
	var failures []error
	for _, step := range []func(context.Context, *survey.Survey) error{
		t.fence, t.enrol, t.resumeSplit, t.replaceDead, t.rebalance, t.grow, t.collectTargets,
	} {
		if t.ring.IsZero() || ctx.Err() != nil {
			break
		}
		failures = append(failures, step(ctx, picture))
	}
	return errors.Join(failures...)
}

// yieldIfCutOff ends a tenure that reaches etcd but no member, and so can only be in the way.
func (t *tenure) yieldIfCutOff() {
	if len(t.dir.Hosting(membershipv1.Service_SERVICE_MEMBERSHIP)) > 1 {
		t.heard = time.Now()
	} else if t.contested && time.Since(t.heard) >= solitude {
		t.resign(errors.New("no other member can be reached, and another rebalancer is waiting"))
	}
}

// note keeps a round's error for status, and logs it when it is news.
func (t *tenure) note(ctx context.Context, err error) {
	var trouble string
	if err != nil && ctx.Err() == nil {
		trouble = explain(err)
	}
	if t.trouble.Swap(trouble) != trouble && trouble != "" {
		t.log.WarnContext(ctx, "the lease holder is held up, and will try again", "error", trouble)
	}
}

// do runs job on the tenure's goroutine, under a context that ends with the caller's or with the
// tenure. It returns errLeaseLost if the job never began.
func (t *tenure) do(caller context.Context, job func(context.Context) error) error {
	done := make(chan error, 1)
	run := func(ctx context.Context) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(caller, cancel)()
		done <- job(trace.ContextWithSpan(ctx, trace.SpanFromContext(caller)))
	}
	select {
	case t.jobs <- run:
		return <-done
	case <-t.ended:
		return errLeaseLost
	case <-caller.Done():
		return caller.Err()
	}
}
