package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// workload is one experiment, which may give several figures.
type workload struct {
	name  string
	setup setup
	run   func(context.Context, bench) ([]figure, error)
}

// bench is what a workload works with.
type bench struct {
	duration time.Duration
	// with runs use on a new cluster.
	with func(use func(system) error) error
}

// once is a workload that needs one cluster.
func once(run func(context.Context, system, time.Duration) ([]figure, error)) func(context.Context, bench) ([]figure, error) {
	return func(ctx context.Context, b bench) (figures []figure, err error) {
		err = b.with(func(s system) (err error) {
			figures, err = run(ctx, s, b.duration)
			return err
		})
		return figures, err
	}
}

// comparisons are the workloads that the peer runs too.
func comparisons() []workload {
	return []workload{
		{name: "compare/produce-100", run: once(produce(row{"Produce 100 B", perSecond, 10}, 100))},
		{name: "compare/produce-1k", run: once(produce(row{"Produce 1 KiB", perSecond, 3}, 1<<10))},
		{name: "compare/produce-64k", run: once(produce(row{"Produce 64 KiB", megabytes, 2}, 64<<10))},
		{name: "compare/one-at-a-time", run: once(closedLoops(row{"One 1 KiB record at a time, p50", millis, 1 / 0.75}, 1, 1))},
		{name: "compare/callers", run: once(closedLoops(row{"64 callers on one client", perSecond, 3}, 64, 1))},
		{name: "compare/clients", run: once(closedLoops(row{"64 separate clients", perSecond, 1.2}, 64, 64))},
		{name: "compare/read-100", run: once(catchUp(row{"Catch-up read, 100 B", perSecond, 5}, 100, 1_000_000))},
		{name: "compare/read-1k", run: once(catchUp(row{"Catch-up read, 1 KiB", perSecond, 2}, 1<<10, 300_000))},
		{name: "compare/end-to-end", run: once(endToEnd)},
		{name: "compare/sigkill", run: failover(row{"Longest gap in acks on SIGKILL", millis, 15}, syscall.SIGKILL)},
		{name: "compare/sigstop", run: failover(row{"Longest gap in acks on SIGSTOP", millis, 3}, syscall.SIGSTOP)},
		{name: "compare/topics", run: once(manyTopics)},
	}
}

type experiment = func(context.Context, system, time.Duration) ([]figure, error)

// together runs work for 0 to n-1 at once.
func together(ctx context.Context, n int, work func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for i := range n {
		group.Go(func() error { return work(ctx, i) })
	}
	return group.Wait()
}

func before(deadline time.Time) func() bool {
	return func() bool { return time.Now().Before(deadline) }
}

// createTopics makes n topics from 64 callers.
func createTopics(ctx context.Context, s system, n int) ([]string, error) {
	const callers = 64
	topics, batch := make([]string, n), rand.Text()[:4]
	return topics, together(ctx, callers, func(ctx context.Context, caller int) error {
		for i := caller; i < n; i += callers {
			topics[i] = fmt.Sprint(batch, "-", i)
			if err := s.create(ctx, topics[i]); err != nil {
				return err
			}
		}
		return nil
	})
}

// prepare makes topics, and clients that are placed for them in turn.
func prepare(ctx context.Context, s system, topicCount, clients int) (topics []string, conns []connection, err error) {
	if topics, err = createTopics(ctx, s, topicCount); err != nil {
		return nil, nil, err
	}
	conns = make([]connection, clients)
	return topics, conns, together(ctx, clients, func(ctx context.Context, i int) (err error) {
		conns[i], err = s.connect(ctx, topics[i%topicCount])
		return err
	})
}

func streamEach(ctx context.Context, topics []string, conns []connection, records *source, more func() bool) error {
	return together(ctx, len(topics), func(ctx context.Context, i int) error {
		return conns[i].stream(ctx, topics[i:i+1], records.size, records.until(more))
	})
}

func produce(r row, size int) experiment {
	return func(ctx context.Context, s system, duration time.Duration) ([]figure, error) {
		topics, conns, err := prepare(ctx, s, s.width(), s.width())
		if err != nil {
			return nil, err
		}
		records, start := newSource(size), time.Now()
		if err := streamEach(ctx, topics, conns, records, before(start.Add(duration))); err != nil {
			return nil, err
		}
		return []figure{r.rate(records.written.Load(), size, time.Since(start))}, records.verify(ctx, conns[0], topics)
	}
}

// closedLoops has callers, over some clients, each keep one record in flight to one topic.
func closedLoops(r row, callers, clients int) experiment {
	return func(ctx context.Context, s system, duration time.Duration) ([]figure, error) {
		topics, conns, err := prepare(ctx, s, 1, clients)
		records := newSource(1 << 10)
		for i := 0; err == nil && i < clients; i++ {
			err = conns[i].write(ctx, topics[0], records.next())
		}
		if err != nil {
			return nil, err
		}
		waits, start := make([][]time.Duration, callers), time.Now()
		err = together(ctx, callers, func(ctx context.Context, i int) error {
			for sent := time.Now(); sent.Sub(start) < duration; sent = time.Now() {
				if err := conns[i%clients].write(ctx, topics[0], records.next()); err != nil {
					return err
				}
				waits[i] = append(waits[i], time.Since(sent))
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		all := slices.Concat(waits...)
		result := r.rate(int64(len(all)), records.size, time.Since(start))
		if r.unit == millis {
			result = r.time(percentile(all, 50))
		}
		return []figure{result}, records.verify(ctx, conns[0], topics)
	}
}

func percentile(samples []time.Duration, p int) time.Duration {
	return slices.Sorted(slices.Values(samples))[len(samples)*p/100]
}

// catchUp times reading stored records, which are in the page cache.
func catchUp(r row, size int, total int64) experiment {
	return func(ctx context.Context, s system, _ time.Duration) ([]figure, error) {
		topics, conns, err := prepare(ctx, s, s.width(), s.width())
		if err != nil {
			return nil, err
		}
		records := newSource(size)
		if err := streamEach(ctx, topics, conns, records, func() bool { return records.written.Load() < total }); err != nil {
			return nil, err
		}
		time.Sleep(time.Second) // for the slowest replica
		var (
			ready sync.WaitGroup
			start atomic.Pointer[time.Time]
		)
		ready.Add(len(topics))
		err = together(ctx, len(topics), func(ctx context.Context, i int) error {
			started := sync.OnceFunc(ready.Done)
			defer started()
			n, err := conns[i].count(ctx, topics[i])
			if err != nil {
				return err
			}
			return conns[i].read(ctx, topics[i], n, func() {
				started()
				ready.Wait()
				start.CompareAndSwap(nil, new(time.Now()))
			}, func([]byte) {})
		})
		if err != nil {
			return nil, err
		}
		return []figure{r.rate(records.written.Load(), size, time.Since(*start.Load()))}, records.verify(ctx, conns[0], topics)
	}
}

// endToEnd sends at a steady rate, whatever the acknowledgements do, to a consumer that is waiting.
func endToEnd(ctx context.Context, s system, duration time.Duration) ([]figure, error) {
	const rate = 5000
	topics, conns, err := prepare(ctx, s, 1, 2)
	if err != nil {
		return nil, err
	}
	records, n := newSource(1<<10), int(duration.Seconds()*rate)
	sent, received := make([]time.Time, 0, n), make([]time.Time, 0, n)
	reading := make(chan struct{})
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return conns[1].read(groupCtx, topics[0], n, func() { close(reading) }, func([]byte) { received = append(received, time.Now()) })
	})
	group.Go(func() error {
		select {
		case <-reading:
		case <-groupCtx.Done():
		}
		for i, start := 0, time.Now(); i < n; i++ {
			time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / rate)))
			sent = append(sent, time.Now())
			if err := conns[0].send(ctx, topics[0], records.next()); err != nil {
				return err
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	delays := make([]time.Duration, n)
	for i := range delays {
		delays[i] = received[i].Sub(sent[i])
	}
	return []figure{
		row{"Producer to consumer at 5,000 records/s, p50", millis, 2}.time(percentile(delays, 50)),
		row{"Producer to consumer at 5,000 records/s, p99", millis, 2}.time(percentile(delays, 99)),
	}, records.verify(ctx, conns[0], topics)
}

// failover is the longest that any producer waits when a process gets a signal, over all the
// processes that matter. Where each of them does, enough topics are written that it is the
// primary of some, the coordinator of some, and very likely both.
func failover(r row, signal syscall.Signal) func(context.Context, bench) ([]figure, error) {
	return func(ctx context.Context, b bench) ([]figure, error) {
		var worst time.Duration
		for i, suspects := 0, 1; i < suspects; i++ {
			err := b.with(func(s system) error {
				suspects = s.suspects()
				gap, err := longestGap(ctx, s, suspects*suspects*suspects, i, signal)
				worst = max(worst, gap)
				return err
			})
			if err != nil {
				return nil, err
			}
		}
		return []figure{r.time(worst)}, nil
	}
}

func longestGap(ctx context.Context, s system, topicCount, suspect int, signal syscall.Signal) (time.Duration, error) {
	const pace, writes = 5 * time.Millisecond, 300
	topics, conns, err := prepare(ctx, s, topicCount, 1)
	if err != nil {
		return 0, err
	}
	records, gaps := newSource(1<<10), make([]time.Duration, topicCount)
	err = together(ctx, topicCount, func(ctx context.Context, t int) error {
		var last time.Time
		for i := range writes {
			if t == 0 && i == writes/2 {
				if err := s.suspect(suspect, topics[0]).Process.Signal(signal); err != nil {
					return err
				}
			}
			time.Sleep(pace)
			if err := conns[0].persist(ctx, topics[t], records.next()); err != nil {
				return err
			}
			if i > 0 {
				gaps[t] = max(gaps[t], time.Since(last))
			}
			last = time.Now()
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	s.suspect(suspect, topics[0]).kill()
	return slices.Max(gaps), records.verify(ctx, conns[0], topics)
}

// manyTopics creates 1,000 topics, measures the cluster at rest, and then writes to all of them.
func manyTopics(ctx context.Context, s system, duration time.Duration) ([]figure, error) {
	const n, rest = 1000, 5 * time.Second
	start := time.Now()
	topics, err := createTopics(ctx, s, n)
	if err != nil {
		return nil, err
	}
	created := row{"Topics created, 64 callers", perSecond, 50}.rate(n, 0, time.Since(start))
	idle, err := atRest(s, rest)
	if err != nil {
		return nil, err
	}
	conn, err := s.connect(ctx, topics[0])
	if err != nil {
		return nil, err
	}
	records := newSource(1 << 10)
	if err := conn.stream(ctx, topics, records.size, records.take(n)); err != nil { // a first record for each, untimed
		return nil, err
	}
	start = time.Now()
	if err := conn.stream(ctx, topics, records.size, records.until(before(start.Add(duration)))); err != nil {
		return nil, err
	}
	return []figure{
		row{"Produce 1 KiB over 1,000 topics", perSecond, 3}.rate(records.written.Load()-n, records.size, time.Since(start)),
		created,
		{row{"Memory per node, 1,000 empty topics", mebibytes, 2}, idle.residentMiB},
		{row{"Idle CPU per node, 1,000 empty topics", percent, 5}, 100 * idle.cpuSeconds / rest.Seconds()},
	}, records.verify(ctx, conn, topics)
}

// atRest lets a cluster settle for a period, and gives its usage over the next.
func atRest(s system, period time.Duration) (usage, error) {
	time.Sleep(period)
	first, err := usageOf(s.processes())
	if err != nil {
		return usage{}, err
	}
	time.Sleep(period)
	second, err := usageOf(s.processes())
	second.cpuSeconds -= first.cpuSeconds
	return second, err
}
