package main

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
)

// widthSizes has two sizes of record that the comparisons do not use.
func widthSizes() []int { return []int{200, 1 << 10, 20_000} }

// way is an interface. Its legs say how long they took, without what they had to prepare.
type way struct {
	name, label string
	// legs names them, if they are not plain produce and consume. One with no name is not reported.
	legs [2]string
	// bytes is how much goes through it at each size, which takes it about a second.
	bytes            int
	produce, consume leg
}

type leg func(context.Context, *trip) (time.Duration, error)

// interfaces are the workloads that time each way in and out, and what TLS and tracing cost.
func interfaces(collector string) (all []workload) {
	for _, w := range append([]way{goClient(), commandLine(), plainGRPC(), plainJSON(), pythonSDK(), typeScriptSDK()}, features()...) {
		all = append(all, workload{name: "width/" + w.name, run: onBraid(w.rates)})
	}
	for _, w := range []way{goClient(), plainGRPC()} {
		all = append(all,
			workload{name: "width/tls-" + w.name, run: beside(setup{secured: true}, w.costOfTLS)},
			workload{name: "width/tracing-" + w.name, run: beside(setup{collector: collector}, w.costOfTracing)})
	}
	return all
}

func onBraid(run func(context.Context, *braidCluster, time.Duration) ([]figure, error)) func(context.Context, bench) ([]figure, error) {
	return once(func(ctx context.Context, s system, duration time.Duration) ([]figure, error) {
		return run(ctx, s.(*braidCluster), duration)
	})
}

// beside is a workload that compares a default cluster with another, which runs at the same time.
func beside(s setup, run func(ctx context.Context, usual, other *braidCluster) ([]figure, error)) func(context.Context, bench) ([]figure, error) {
	return onBraid(func(ctx context.Context, usual *braidCluster, _ time.Duration) ([]figure, error) {
		dir := filepath.Join(usual.dir, "other")
		if err := os.Mkdir(dir, 0o755); err != nil {
			return nil, err
		}
		other, err := s.start(ctx, filepath.Dir(usual.program), dir)
		if err != nil {
			return nil, err
		}
		defer other.close()
		return run(ctx, usual, other.(*braidCluster))
	})
}

func (w way) rates(ctx context.Context, c *braidCluster, _ time.Duration) (figures []figure, err error) {
	for _, size := range widthSizes() {
		took, err := w.thereAndBack(ctx, c, size, w.bytes/size)
		if err != nil {
			return nil, err
		}
		for i, leg := range cmp.Or(w.legs, directions()) {
			if label := fmt.Sprintf("%s, %d B: %s", w.label, size, leg); leg != "" {
				figures = append(figures, row{label: label, unit: perSecond}.rate(int64(w.bytes/size), size, took[i]))
			}
		}
	}
	return figures, nil
}

// costOfTLS is by how much the rates fall. The clusters take turns, so that the machine's moods meet both.
func (w way) costOfTLS(ctx context.Context, usual, secured *braidCluster) (figures []figure, err error) {
	const turns = 3
	for _, size := range widthSizes() {
		var costs [2][]float64
		for range turns {
			without, err := w.thereAndBack(ctx, usual, size, w.bytes/turns/size)
			if err != nil {
				return nil, err
			}
			with, err := w.thereAndBack(ctx, secured, size, w.bytes/turns/size)
			if err != nil {
				return nil, err
			}
			for i := range costs {
				costs[i] = append(costs[i], 100*(1-without[i].Seconds()/with[i].Seconds()))
			}
		}
		for i, direction := range directions() {
			slices.Sort(costs[i])
			label := fmt.Sprintf("%s, %d B: %s with TLS", w.label, size, direction)
			figures = append(figures, figure{row{label: label, unit: unit{"% slower", true}}, costs[i][turns/2]})
		}
	}
	return figures, nil
}

// costOfTracing is how much more CPU time the nodes take when every call and batch is traced.
// Rates vary by more than the few percent in question, so both clusters do the same work at the same time.
func (w way) costOfTracing(ctx context.Context, usual, traced *braidCluster) ([]figure, error) {
	const rounds = 3 // so that neither gets ahead
	clusters, servers := []*braidCluster{usual, traced}, [][]*process{usual.servers, traced.servers}
	began, err := cpuSeconds(servers)
	if err != nil {
		return nil, err
	}
	for _, size := range slices.Repeat(widthSizes(), rounds) {
		slices.Reverse(clusters)
		err := together(ctx, len(clusters), func(ctx context.Context, i int) error {
			_, err := w.thereAndBack(ctx, clusters[i], size, w.bytes/rounds/size)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	ended, err := cpuSeconds(servers)
	if err != nil {
		return nil, err
	}
	cost := (ended[1]-began[1])/(ended[0]-began[0]) - 1
	return []figure{{row{label: w.label + ", all sizes: with tracing", unit: unit{"% more CPU", true}}, 100 * cost}}, nil
}

func cpuSeconds(clusters [][]*process) (seconds []float64, _ error) {
	for _, servers := range clusters {
		u, err := usageOf(servers)
		if err != nil {
			return nil, err
		}
		seconds = append(seconds, u.cpuSeconds)
	}
	return seconds, nil
}

// trip is n records on their way into a new topic and out again.
type trip struct {
	*braidCluster
	topic   string
	records *source
	n       int
	// entry is where the plain API is called. It is not the topic's primary, as most nodes are not.
	entry *process
}

func directions() [2]string { return [2]string{"produce", "consume"} }

// thereAndBack returns how long each direction took, having checked what was stored.
func (w way) thereAndBack(ctx context.Context, c *braidCluster, size, n int) (took [2]time.Duration, err error) {
	topics, err := createTopics(ctx, c, 1)
	if err != nil {
		return took, err
	}
	t := &trip{braidCluster: c, topic: topics[0], records: newSource(size), n: n}
	copy(t.records.pool, base64.StdEncoding.AppendEncode(nil, t.records.pool)) // text, so that it can be lines
	route, err := logv1connect.NewRouteServiceClient(c.caller(c.servers[0], false)).Route(ctx, &logv1.RouteRequest{Topic: t.topic})
	if err != nil {
		return took, err
	}
	t.entry = c.servers[slices.IndexFunc(c.servers, func(p *process) bool { return p.addr != route.GetNodes()[0].GetAddress() })]
	for i, leg := range []leg{w.produce, w.consume} {
		if took[i], err = leg(ctx, t); err != nil {
			return took, fmt.Errorf("%s %d B: %w", directions()[i], size, err)
		}
	}
	return took, t.records.verify(ctx, c.admin, topics)
}

// timed is a leg that has nothing to prepare.
func timed(work func(context.Context, *trip) error) leg {
	return func(ctx context.Context, t *trip) (time.Duration, error) {
		start := time.Now()
		err := work(ctx, t)
		return time.Since(start), err
	}
}

func goClient() way {
	return way{
		name: "go", label: "Go client", bytes: 72 << 20,
		produce: timed(func(ctx context.Context, t *trip) error {
			return t.admin.stream(ctx, []string{t.topic}, t.records.size, t.records.take(t.n))
		}),
		consume: timed(func(ctx context.Context, t *trip) error { return t.admin.read(ctx, t.topic, t.n, nil, func([]byte) {}) }),
	}
}
