package rafthost

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/metric"
)

type metrics struct {
	replicas, leaders          metric.Int64UpDownCounter
	elections, proposals       metric.Int64Counter
	snapshotsSent, compactions metric.Int64Counter
	syncSeconds                metric.Float64Histogram
}

func newMetrics(provider metric.MeterProvider) (*metrics, error) {
	meter := provider.Meter("github.com/braid/braid/services/replication/rafthost")
	var m metrics
	var errs [7]error
	m.replicas, errs[0] = meter.Int64UpDownCounter("braid.raft.replicas",
		metric.WithDescription("Vnode replicas on this node."))
	m.leaders, errs[1] = meter.Int64UpDownCounter("braid.raft.leaders",
		metric.WithDescription("Vnodes that this node leads."))
	m.elections, errs[2] = meter.Int64Counter("braid.raft.elections",
		metric.WithDescription("Elections that this node has won."))
	m.proposals, errs[3] = meter.Int64Counter("braid.raft.proposals",
		metric.WithDescription("Entries that this node has proposed."))
	m.snapshotsSent, errs[4] = meter.Int64Counter("braid.raft.snapshots.sent",
		metric.WithDescription("Snapshots sent to other nodes."))
	m.compactions, errs[5] = meter.Int64Counter("braid.raft.compactions",
		metric.WithDescription("Logs replaced by a local snapshot."))
	m.syncSeconds, errs[6] = meter.Float64Histogram("braid.raft.sync.duration", metric.WithUnit("s"),
		metric.WithDescription("Time to write and sync one round of the raft store."),
		metric.WithExplicitBucketBoundaries(.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5))
	// A series that first appears at 1 shows no increase.
	m.leaders.Add(context.Background(), 0)
	m.elections.Add(context.Background(), 0)
	m.snapshotsSent.Add(context.Background(), 0)
	return &m, errors.Join(errs[:]...)
}
