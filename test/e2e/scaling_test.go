package e2e

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/braid/braid/pkg/client"
	"github.com/braid/braid/test/check"
	"github.com/braid/braid/test/proc"
)

var defaultScaling = flag.Bool("default-scaling", false, "scale topics at the default thresholds, which takes minutes and up to 10 GB of disk")

const (
	scalingKeys      = 256
	recordsPerSecond = 2048
)

// arrivals follows what all the members of a group print, in the order printed. A line is a
// key and the number of its record among those of that key.
type arrivals struct {
	out *os.File // the lines are so short that each write of a member is atomic

	mu      sync.Mutex
	next    map[string]int
	records int
	repeats int
	err     error
}

func newArrivals(t *testing.T) *arrivals {
	in, out, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { out.Close(); in.Close() })
	a := &arrivals{out: out, next: map[string]int{}}
	go func() {
		for lines := bufio.NewScanner(in); lines.Scan(); {
			a.add(lines.Text())
		}
	}()
	return a
}

func (a *arrivals) add(line string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var (
		key    string
		number int
	)
	switch _, err := fmt.Sscan(line, &key, &number); {
	case a.err != nil:
	case err != nil || number > a.next[key]:
		a.err = fmt.Errorf("got %q before record %d of that key", line, a.next[key])
	case number < a.next[key]:
		a.repeats++
	default:
		a.next[key]++
		a.records++
	}
}

// await waits until count different records have arrived, and returns how many came again.
func (a *arrivals) await(t *testing.T, count int) (repeats int) {
	t.Helper()
	proc.Await(t, "the group's records", func() error {
		a.mu.Lock()
		defer a.mu.Unlock()
		require.NoError(t, a.err)
		if repeats = a.repeats; a.records < count {
			return fmt.Errorf("%d of %d have arrived", a.records, count)
		}
		return nil
	})
	return repeats
}

// crew is the member processes of a group, oldest first.
type crew struct {
	t        *testing.T
	braid    proc.Braid
	arrivals *arrivals
	members  []*exec.Cmd
}

func (c *crew) join() {
	member := c.braid.Command("consume", "orders", "--group", "billing", "--follow", "--key-separator", " ")
	member.Stdout, member.Stderr = c.arrivals.out, new(strings.Builder)
	require.NoError(c.t, member.Start())
	c.members = append(c.members, member)
	proc.Await(c.t, "the member to join", func() error {
		if described := c.braid.Run("group", "describe", "orders", "billing"); !strings.Contains(described.Stdout, fmt.Sprint("cli-", member.Process.Pid, "-")) {
			return fmt.Errorf("%v", described)
		}
		return nil
	})
}

func (c *crew) end(signal syscall.Signal) {
	member := c.members[0]
	c.members = c.members[1:]
	require.NoError(c.t, member.Process.Signal(signal))
	if err := member.Wait(); signal != syscall.SIGKILL {
		require.NoError(c.t, err, "%s", member.Stderr)
	}
	require.Empty(c.t, fmt.Sprint(member.Stderr))
}

// produceAt writes until ctx ends, and returns how many records are stored.
// The bulk of each is a header, which members do not print.
func produceAt(ctx context.Context, c *client.Client, bytesPerSecond int) (count int, _ error) {
	recordBytes := bytesPerSecond / recordsPerSecond
	producer, pace := c.Producer("orders", client.ProducerConfig{}), rate.NewLimiter(recordsPerSecond, recordsPerSecond/4)
	bulk := []client.Header{{Name: "bulk", Value: make([]byte, recordBytes)}}
	for ; count%64 != 0 || pace.WaitN(ctx, 64) == nil; count++ {
		r := client.Record{Key: fmt.Append(nil, count%scalingKeys), Value: fmt.Append(nil, count/scalingKeys), Headers: bulk}
		if err := producer.Send(context.WithoutCancel(ctx), r); err != nil {
			return count, err
		}
	}
	return count, producer.Flush(context.WithoutCancel(ctx))
}

func TestATopicGrowsUnderLoadAndShrinksWhenIdleWhileMembersComeAndGo(t *testing.T) {
	flags, load, patience := []string{"--split-rate", "256KiB", "--split-after", "1s", "--merge-after", "1s"}, 2<<20, proc.Patience
	if *defaultScaling {
		flags, load, patience = nil, 48<<20, 5*time.Minute
	}
	braid := proc.Build(t)
	nodes := braid.Cluster(3, flags...)
	braid = braid.At(nodes...)
	braid.Must("topic", "create", "orders")
	c := connectTo(t, nodes)
	group := &crew{t: t, braid: braid, arrivals: newArrivals(t)}
	began := time.Now()
	awaitRanges := func(what string, patience time.Duration, reached func(ranges uint32) bool, meanwhile func()) {
		require.NoError(t, check.Eventually(t.Context(), patience, func(ctx context.Context) error {
			described, err := c.DescribeTopic(ctx, "orders")
			if ranges := described.GetTopic().GetRanges(); err == nil && !reached(ranges) {
				meanwhile()
				err = fmt.Errorf("it has %d ranges", ranges)
			}
			return err
		}), "waiting for %s", what)
		t.Logf("after %s the topic had %s", time.Since(began).Round(time.Second), what)
	}

	loading, stop := context.WithCancel(t.Context())
	defer stop()
	var (
		producing sync.WaitGroup
		produced  int
		err       error
	)
	producing.Go(func() { produced, err = produceAt(loading, c, load) })
	for range 3 {
		group.join()
	}
	changes := 0
	churn := func() {
		time.Sleep(500 * time.Millisecond) // of reading in between
		group.end([]syscall.Signal{syscall.SIGKILL, syscall.SIGINT}[changes%2])
		group.join()
		changes++
	}
	churn()
	churn()
	awaitRanges("8 ranges", proc.Patience, func(ranges uint32) bool { return ranges >= 8 }, churn)
	stop()
	producing.Wait()
	require.NoError(t, err)

	// Three members keep three ranges, so two go. The last one reads through the merges.
	group.end(syscall.SIGKILL)
	group.end(syscall.SIGINT)
	awaitRanges("1 range", patience, func(ranges uint32) bool { return ranges == 1 }, func() {})
	last := client.Record{Key: []byte("last"), Value: []byte("0")}
	require.NoError(t, c.Producer("orders", client.ProducerConfig{}).Produce(t.Context(), last))
	repeats := group.arrivals.await(t, produced+1)
	group.end(syscall.SIGINT)
	t.Logf("%d records arrived in order through %d replacements of a member, and %d came again", produced+1, changes, repeats)
}

func connectTo(t testing.TB, nodes []*proc.Process) *client.Client {
	var addrs []string
	for _, node := range nodes {
		addrs = append(addrs, node.Addr)
	}
	c, err := client.New(client.Config{Addrs: addrs})
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}
