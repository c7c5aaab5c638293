package client_test

import (
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	"github.com/braid/braid/test/sim"
)

// The bounds are in simulated time, which does not depend on the machine.
func TestProducerAndConsumerRideThroughTheLossOfAnyNode(t *testing.T) {
	for name, fault := range map[string]struct {
		strike func(*sim.Node)
		gap    time.Duration
	}{
		"killed":  {(*sim.Node).Kill, 300 * time.Millisecond},
		"paused":  {(*sim.Node).Pause, 1500 * time.Millisecond},
		"stopped": {func(n *sim.Node) { go n.Stop() }, 300 * time.Millisecond}, //nolint:errcheck // the checker sees a failed stop
	} {
		for role, victim := range map[string]func(*rig) *sim.Node{
			"primary":     (*rig).primary,
			"coordinator": func(r *rig) *sim.Node { return r.Coordinator(topic) },
		} {
			t.Run(name+" "+role, func(t *testing.T) {
				simulate(t, sim.Config{}, func(t *testing.T, r *rig) {
					// One address is enough, even if it is the victim's.
					require.NoError(t, r.producer().Produce(r.ctx, client.Record{}))
					node := victim(r)
					time.Sleep(2 * time.Second) // for the nodes to settle into watching each other
					c := r.dial(client.Config{Addrs: []string{node.Addr}})
					follower := r.consumer(c, client.ConsumerConfig{From: client.End(), Follow: true})
					p := c.Producer(topic, client.ProducerConfig{})
					var gap time.Duration
					last := time.Now()
					for n := range 300 {
						if n == 100 {
							fault.strike(node)
						}
						require.NoError(t, p.SendFunc(r.ctx, counted(n), func(error) { gap, last = max(gap, time.Since(last)), time.Now() }))
						time.Sleep(time.Millisecond)
					}
					require.NoError(t, p.Flush(r.ctx))
					require.EqualValues(t, 300, p.Stored())
					t.Log("longest gap:", gap)
					require.Less(t, gap, fault.gap)
					requireCounted(t, r.take(follower, 300), 300)
				})
			})
		}
	}
}

func TestBatchWhoseAnswerIsLostIsStoredOnceAlsoAcrossASplit(t *testing.T) {
	simulate(t, sim.Config{}, func(t *testing.T, r *rig) {
		p := r.producer()
		require.NoError(t, p.Produce(r.ctx, counted(0)))
		primary := r.primary()
		held := r.Hold(sim.Replies(logv1connect.BatchServiceAppendProcedure, primary))
		r.send(p, 1, 100)
		<-held.Hit()
		r.split()
		primary.Kill()
		r.send(p, 100, 200)
		require.NoError(t, p.Flush(r.ctx))
		requireCounted(t, r.readAll(), 200)
	})
}

// onePort reaches a single address, as through NAT or a forwarded port.
type onePort struct {
	client.Network
	public, private string
	blackHole       bool
}

func (n onePort) Dial(ctx context.Context, addr string) (net.Conn, error) {
	if addr == n.public {
		return n.Network.Dial(ctx, n.private)
	}
	if n.blackHole {
		<-ctx.Done()
	}
	return nil, errors.New("no route to host")
}

func TestOneForwardedPortIsEnough(t *testing.T) {
	for name, blackHole := range map[string]bool{"others refuse": false, "others are silent": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Config{Nodes: 4, SegmentBytes: 1 << 10}, func(t *testing.T, r *rig) {
				network := onePort{r.Net.Host(sim.ClientHost), "gateway:7400", r.Node("n2").Addr, blackHole}
				c := r.dial(client.Config{Addrs: []string{network.public}, Network: network})
				began := time.Now()
				p := c.Producer(topic, client.ProducerConfig{})
				for n := 0; n < 1000; n += 100 {
					require.NoError(t, p.Produce(r.ctx, countedFrom(n, n+100)...))
				}
				requireCounted(t, r.take(r.consumer(c, client.ConsumerConfig{}), -1), 1000)
				require.Less(t, time.Since(began), 2*time.Second)
			})
		})
	}
}

// crossed reaches one node whichever address is dialled, as when all advertise localhost.
type crossed struct {
	client.Network
	addr string
}

func (n crossed) Dial(ctx context.Context, _ string) (net.Conn, error) {
	return n.Network.Dial(ctx, n.addr)
}

func TestAdvertisedAddressThatLeadsToAnotherNodeIsNotUsed(t *testing.T) {
	simulate(t, sim.Config{}, func(t *testing.T, r *rig) {
		require.NoError(t, r.producer().Produce(r.ctx, counted(0)))
		c := r.dial(client.Config{Network: crossed{r.Net.Host(sim.ClientHost), r.Others(r.primary())[0].Addr}})
		require.NoError(t, c.Producer(topic, client.ProducerConfig{}).Produce(r.ctx, countedFrom(1, 10)...))
		requireCounted(t, r.take(r.consumer(c, client.ConsumerConfig{}), -1), 10)
	})
}

func TestBlackHoledConnectionFailsOverWithinSecondsAndCancellingReturnsAtOnce(t *testing.T) {
	simulate(t, sim.Config{}, func(t *testing.T, r *rig) {
		p := r.producer()
		follower := r.consumer(r.client, client.ConsumerConfig{Follow: true})
		require.NoError(t, p.Produce(r.ctx, counted(0)))
		read := r.take(follower, 1)
		primary := r.primary()
		r.Net.Cut(sim.ClientHost, primary.Name)
		r.Net.Cut(primary.Name, sim.ClientHost)

		began := time.Now()
		ctx, cancel := context.WithTimeout(r.ctx, 100*time.Millisecond)
		defer cancel()
		requireFailure(t, p.Produce(ctx, counted(1)), logv1.Reason_REASON_UNSPECIFIED, true)
		_, err := follower.Next(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Equal(t, 100*time.Millisecond, time.Since(began))

		require.NoError(t, p.Produce(r.ctx, counted(2)))
		requireCounted(t, append(read, r.take(follower, 2)...), 3)
		_, err = r.dial(client.Config{Addrs: append([]string{primary.Addr}, r.Addrs()...)}).CreateTopic(r.ctx, "other", nil)
		require.NoError(t, err)
		require.Less(t, time.Since(began), 8*time.Second)
	})
}

func TestRollingRestartShowsProducersNoError(t *testing.T) {
	simulate(t, sim.Config{}, func(t *testing.T, r *rig) {
		p, sent := r.producer(), 0
		follower := r.consumer(r.client, client.ConsumerConfig{Follow: true})
		for _, node := range r.Nodes() {
			restarted := make(chan error, 1)
			go func() { restarted <- errors.Join(node.Stop(), node.Start()) }()
			for end := sent + 50; sent < end || len(restarted) == 0; sent++ {
				require.NoError(t, p.Send(r.ctx, counted(sent)))
				time.Sleep(20 * time.Millisecond)
			}
			require.NoError(t, <-restarted)
		}
		require.NoError(t, p.Flush(r.ctx))
		requireCounted(t, r.take(follower, sent), sent)
	})
}

func TestTimeoutSaysWhichRecordsAreInDoubtAndTheProducerGoesOn(t *testing.T) {
	simulate(t, sim.Config{}, func(t *testing.T, r *rig) {
		p := r.dial(client.Config{Timeout: 3 * time.Second}).Producer(topic, client.ProducerConfig{})
		require.NoError(t, p.Produce(r.ctx, counted(0)))
		held := r.Hold(sim.Replies(logv1connect.BatchServiceAppendProcedure))
		inFlight := make(chan error, 2) // a third batch waits for one of these
		for n := range cap(inFlight) {
			require.NoError(t, p.SendFunc(r.ctx, counted(1+n), func(err error) { inFlight <- err }))
			synctest.Wait()
		}
		err := p.Produce(r.ctx, counted(1000))
		requireFailure(t, err, logv1.Reason_REASON_UNSPECIFIED, false)
		require.ErrorContains(t, err, "gave up after 3s")
		for range cap(inFlight) {
			requireFailure(t, <-inFlight, logv1.Reason_REASON_UNSPECIFIED, true)
		}

		held.Lift()
		require.NoError(t, p.Produce(r.ctx, counted(3)))
		requireCounted(t, r.readAll(), 4)
	})
}

func TestClosingFailsWhatIsUnacknowledged(t *testing.T) {
	simulate(t, sim.Config{Nodes: 1, Replicas: 1}, func(t *testing.T, r *rig) {
		p, follower := r.producer(), r.consumer(r.client, client.ConsumerConfig{Follow: true})
		held := r.Hold(sim.Requests(logv1connect.BatchServiceAppendProcedure))
		r.send(p, 0, 10)
		<-held.Hit()
		r.client.Close()
		require.ErrorIs(t, p.Flush(r.ctx), client.ErrClosed)
		require.ErrorIs(t, p.Produce(r.ctx, counted(0)), client.ErrClosed)
		_, err := follower.Next(r.ctx)
		require.ErrorIs(t, err, client.ErrClosed)
	})
}

func TestClusterThatWasNeverThereFailsPromptly(t *testing.T) {
	t.Parallel()
	sim.Run(t, sim.Config{Nodes: 1, Replicas: 1, Unformed: true}, func(t *testing.T, c *sim.Cluster) {
		r := &rig{Cluster: c, t: t}
		began := time.Now()
		err := r.dial(client.Config{Addrs: []string{"n1:3", "n1:2"}}).Producer(topic, client.ProducerConfig{}).Produce(t.Context(), counted(0))
		requireFailure(t, err, logv1.Reason_REASON_UNSPECIFIED, false)
		require.Equal(t, connect.CodeUnavailable, connect.CodeOf(err))
		require.ErrorContains(t, err, "cannot connect to n1:2")

		_, err = r.dial(client.Config{}).Consumer(t.Context(), topic, client.ConsumerConfig{})
		require.ErrorContains(t, err, "cluster init")
		require.Less(t, time.Since(began), time.Second)
	})
}
