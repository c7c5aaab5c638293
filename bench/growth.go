package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

// growth is the workloads that measure each dimension at one size and at ten times that.
func growth() (all []workload) {
	for _, times := range []int{1, 10} {
		add := func(noun string, n int, s setup, grow func(*probe, int)) {
			all = append(all, workload{name: fmt.Sprintf("growth/%s-%d", noun, n), setup: s, run: probing(
				humanize.Comma(int64(n))+" "+noun, func(p *probe) { grow(p, n) })})
		}
		add("topics", 10_000*times, setup{}, withTopics)
		add("vnodes", 100*times, setup{vnodes: 100 * times}, func(p *probe, _ int) { p.routine() })
		add("segments", 1000*times, setup{}, withSegments)
		add("busy-topics", 1000*times, setup{}, withBusyTopics)
		add("nodes", nodes*times, setup{nodes: nodes * times, vnodes: nodes * times}, withNodes)
		add("GB", times, setup{}, withGigabytes)
		add("consumers", 100*times, setup{}, withConsumers)
		add("subscribers", 100*times, setup{}, withSubscribers)
	}
	return append(all, workload{name: "steady", run: probing("Five minutes at full load", steady)})
}

// rest measures the cluster while nobody uses it.
func (p *probe) rest() {
	const rest = 3 * time.Second
	var idle usage
	p.do(p.healthy)
	p.do(func() (err error) { idle, err = atRest(p, rest); return err })
	p.note("memory", mebibytes, idle.residentMiB)
	p.note("idle CPU", percent, 100*idle.cpuSeconds/rest.Seconds())
	p.note("open files", count, idle.files)
	p.time("status", p.cli("cluster", "status"))
	p.time("list", p.cli("topic", "list"))
}

// routine is what is measured whichever dimension has grown.
func (p *probe) routine() {
	p.rest()
	records, topics, began := newSource(1<<10), p.topic("routine"), time.Now()
	elapsed := p.do(func() error {
		return p.admin.stream(p.ctx, topics, records.size, records.until(before(began.Add(p.duration))))
	})
	p.note("produce 1 KiB", perSecond, float64(records.written.Load())/elapsed.Seconds())
	p.seek("seek", topics[0], began.Add(elapsed/2))
	p.peak()

	const victim = 1
	var gap time.Duration
	p.do(func() (err error) {
		gap, err = longestGap(p.ctx, p, nodes*nodes*nodes, victim, syscall.SIGKILL)
		return err
	})
	p.note("failover", millis, gap.Seconds()*1e3)
	p.do(func() error { return p.admin.stream(p.ctx, topics, records.size, records.take(100e6/records.size)) })
	p.time("restart", func() error { return p.restart(victim) })
	p.time("healing what it missed, with 100 MB", p.healthy)
	p.do(func() error { return records.verify(p.ctx, p.admin, topics) })
}

func (p *probe) seek(what, topic string, to time.Time) {
	p.time(what, func() error { _, err := p.admin.Seek(p.ctx, topic, client.AtTime(to)); return err })
}

func withTopics(p *probe, n int) {
	elapsed := p.do(func() error { _, err := createTopics(p.ctx, p, n); return err })
	p.note("created", perSecond, float64(n)/elapsed.Seconds())
	p.routine()
}

// withSegments leaves every segment open, which is the dearer kind.
func withSegments(p *probe, n int) {
	var topics []string
	records := newSource(1 << 10)
	p.do(func() (err error) { topics, err = createTopics(p.ctx, p, n); return err })
	elapsed := p.do(func() error { return p.admin.stream(p.ctx, topics, records.size, records.take(n)) })
	p.note("opened", perSecond, float64(n)/elapsed.Seconds())
	p.routine()
	p.do(func() error { return records.verify(p.ctx, p.admin, topics) })
}

// withBusyTopics spreads a full load evenly, for long enough to fill the journal several times.
func withBusyTopics(p *probe, n int) {
	const length = 15 * time.Second
	var topics []string
	records := newSource(1 << 10)
	p.do(func() (err error) { topics, err = createTopics(p.ctx, p, n); return err })
	p.do(func() error { return p.admin.stream(p.ctx, topics, records.size, records.take(n)) })
	elapsed := p.do(func() error {
		return p.admin.stream(p.ctx, topics, records.size, records.until(before(time.Now().Add(length))))
	})
	p.note("produce 1 KiB", perSecond, float64(records.written.Load()-int64(n))/elapsed.Seconds())
	p.note("failovers", count, p.metric(`braid_seals_total\S*kind="failover"\S*`))
	p.peak()
	p.do(func() error { return records.verify(p.ctx, p.admin, topics) })
}

// withNodes opens enough segments that nearly every node shares one with every other.
func withNodes(p *probe, _ int) {
	const segments = 3000
	var topics []string
	records := newSource(1 << 10)
	p.do(func() (err error) { topics, err = createTopics(p.ctx, p, segments); return err })
	p.do(func() error { return p.admin.stream(p.ctx, topics, records.size, records.take(segments)) })
	p.rest()
	p.do(func() error { return records.verify(p.ctx, p.admin, topics) })
}

func withGigabytes(p *probe, n int) {
	records, topics, live := newSource(1<<10), p.topic("stored"), p.topic("live")
	total, began := n*1e9/records.size, time.Now()
	middle := began.Add(p.do(func() error { return p.admin.stream(p.ctx, topics, records.size, records.take(total)) }) / 2)
	p.seek("seek among them", topics[0], middle)

	p.do(p.healthy)
	p.p99("producer's p99", live[0], before(time.Now().Add(p.duration)))
	p.do(p.evict)
	var done atomic.Bool
	read := make(chan error, 1)
	go func() {
		defer done.Store(true)
		read <- p.admin.read(p.ctx, topics[0], total, nil, func([]byte) {})
	}()
	start := time.Now()
	p.p99("producer's p99 during a cold read", live[0], func() bool { return !done.Load() })
	p.do(func() error { return <-read })
	p.note("cold read", megabytes, float64(n)*1e3/time.Since(start).Seconds())
	p.routine()

	const missed = 500_000
	p.servers[2].kill()
	p.do(func() error { return p.admin.stream(p.ctx, topics, records.size, records.take(missed)) })
	p.do(func() error { return p.restart(2) })
	p.note("healing", megabytes, missed*float64(records.size)/1e6/p.do(p.healthy).Seconds())
	p.do(func() error { return records.verify(p.ctx, p.admin, topics) })
}

// p99 is of one record at a time, a millisecond apart.
func (p *probe) p99(what, topic string, more func() bool) {
	waits, value := []time.Duration{0}, make([]byte, 1<<10)
	for p.err == nil && more() {
		time.Sleep(time.Millisecond)
		waits = append(waits, p.do(func() error { return p.admin.write(p.ctx, topic, value) }))
	}
	p.note(what, millis, percentile(waits, 99).Seconds()*1e3)
}

// evict drops the cluster's own files from the page cache.
func (p *probe) evict() error {
	return filepath.WalkDir(p.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		return unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
	})
}

// steady shows whether full load is ever mistaken for a failure. Retention keeps the disk from filling.
func steady(p *probe) {
	const length, topic = 5 * time.Minute, "steady"
	p.do(func() error {
		_, err := p.admin.CreateTopic(p.ctx, topic, &logv1.TopicSettings{RetentionBytes: proto.Uint64(2 << 30)})
		return err
	})
	p.do(p.healthy)
	records, elections := newSource(1<<10), p.metric(`braid_raft_elections_total\S*`)
	elapsed := p.do(func() error {
		return p.admin.stream(p.ctx, []string{topic}, records.size, records.until(before(time.Now().Add(length))))
	})
	p.note("produce 1 KiB", perSecond, float64(records.written.Load())/elapsed.Seconds())
	p.note("rolls", count, p.metric(`braid_seals_total\S*kind="roll"\S*`))
	p.note("failovers", count, p.metric(`braid_seals_total\S*kind="failover"\S*`))
	p.note("elections at the start", count, elections)
	p.note("elections since", count, p.metric(`braid_raft_elections_total\S*`)-elections)
	p.peak()
}
