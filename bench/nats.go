package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"
	"github.com/synadia-io/orbit.go/jetstreamext"
)

const (
	natsName = "NATS"
	// natsWindow and natsWindowBytes bound what a publisher has in flight.
	natsWindow, natsWindowBytes = 4000, 16 << 20
	// natsPullBytes keeps the consumers of one connection under the backlog at which a server drops it.
	natsPullBytes = 5 << 20
	natsPatience  = time.Minute
)

// natsCluster syncs before every acknowledgement, as Braid does. A topic is a stream.
type natsCluster struct {
	servers []*process
	admin   *natsConnection

	mu      sync.Mutex
	leaders map[string]int // by stream
	conns   []*nats.Conn
}

func startNATS(ctx context.Context, bin, dir string) (_ system, err error) {
	addrs, err := freeAddrs(2 * nodes)
	if err != nil {
		return nil, err
	}
	c := &natsCluster{leaders: map[string]int{}}
	defer func() {
		if err != nil {
			c.close()
		}
	}()
	for i, route := range addrs[nodes:] {
		name := fmt.Sprint("n", i)
		path := filepath.Join(dir, name)
		config := fmt.Sprintf(`jetstream { store_dir: %q, sync_interval: always, max_file_store: 32GB, max_buffered_msgs: 1000000, max_buffered_size: 1GB }`, path)
		if err := os.WriteFile(path+".conf", []byte(config), 0o644); err != nil {
			return nil, err
		}
		server, err := startProcess(name, addrs[i], path+".log", exec.Command(filepath.Join(bin, "nats-server"),
			"--config", path+".conf", "--name", name, "--addr", "127.0.0.1", "--port", strings.TrimPrefix(addrs[i], "127.0.0.1:"),
			"--cluster_name", "bench", "--cluster", "nats://"+route, "--routes", "nats://"+strings.Join(addrs[nodes:], ",nats://")))
		if err != nil {
			return nil, err
		}
		c.servers = append(c.servers, server)
	}
	return c, insist(ctx, 100*time.Millisecond, func(ctx context.Context) (err error) {
		if c.admin == nil {
			if c.admin, err = c.dial(0); err != nil {
				return err
			}
		}
		_, err = c.admin.AccountInfo(ctx)
		return err
	})
}

func (c *natsCluster) close() {
	for _, conn := range c.conns {
		conn.Close()
	}
	for _, server := range c.servers {
		server.kill()
	}
}

func (c *natsCluster) processes() []*process { return c.servers }

func (*natsCluster) width() int { return 4 }

// Only the loss of a stream's leader interrupts it.
func (*natsCluster) suspects() int { return 1 }

func (c *natsCluster) suspect(_ int, topic string) *process { return c.servers[c.leader(topic)] }

func (c *natsCluster) leader(topic string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.leaders[topic]
}

func (c *natsCluster) create(ctx context.Context, topic string) error {
	return insist(ctx, 2*time.Second, func(ctx context.Context) error {
		stream, err := c.admin.CreateStream(ctx, jetstream.StreamConfig{Name: topic, Replicas: nodes, AllowBatchPublish: true})
		if err != nil {
			return err
		}
		leader := slices.IndexFunc(c.servers, func(p *process) bool { return p.name == stream.CachedInfo().Cluster.Leader })
		if leader < 0 {
			return errors.New("the stream has no leader")
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.leaders[topic] = leader
		return nil
	})
}

// connect goes straight to the stream's leader.
func (c *natsCluster) connect(_ context.Context, topic string) (connection, error) {
	conn, err := c.dial(c.leader(topic))
	if err != nil {
		return nil, err
	}
	conn.survivor, err = c.dial((c.leader(topic) + 1) % nodes)
	return conn, err
}

func (c *natsCluster) dial(server int) (*natsConnection, error) {
	conn, err := nats.Connect(c.servers[server].addr, nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	c.conns = append(c.conns, conn)
	c.mu.Unlock()
	js, err := jetstream.New(conn, jetstream.WithPublishAsyncMaxPending(natsWindow))
	return &natsConnection{JetStream: js, server: c.servers[server].name}, err
}

type natsConnection struct {
	jetstream.JetStream
	server string
	// survivor is at another server, so that a failover costs no reconnection.
	survivor *natsConnection
}

// stream uses fast ingest, which serves one stream. Over many it publishes asynchronously.
func (c *natsConnection) stream(ctx context.Context, topics []string, size int, next func() []byte) error {
	if len(topics) > 1 {
		for i, value := 0, next(); value != nil; i, value = i+1, next() {
			if err := c.send(ctx, topics[i%len(topics)], value); err != nil {
				return err
			}
		}
		select {
		case <-c.PublishAsyncComplete():
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	const acksPerWindow = 8
	publisher, err := jetstreamext.NewFastPublisher(c.JetStream, jetstreamext.FastPublishFlowControl{
		Flow: uint16(min(natsWindow, natsWindowBytes/size) / acksPerWindow), MaxOutstandingAcks: acksPerWindow, AckTimeout: natsPatience,
	})
	if err != nil {
		return err
	}
	for value := next(); value != nil; value = next() {
		if _, err := publisher.Add(topics[0], value); err != nil {
			return err
		}
	}
	_, err = publisher.Close(ctx)
	return err
}

func (c *natsConnection) write(ctx context.Context, topic string, value []byte) error {
	_, err := c.Publish(ctx, topic, value)
	return err
}

func (c *natsConnection) persist(ctx context.Context, topic string, value []byte) error {
	id := jetstream.WithMsgID(nuid.Next())
	return insist(ctx, 100*time.Millisecond, func(ctx context.Context) error {
		_, err := c.survivor.Publish(ctx, topic, value, id, jetstream.WithRetryAttempts(0))
		return err
	})
}

func (c *natsConnection) send(_ context.Context, topic string, value []byte) error {
	_, err := c.PublishAsync(topic, value, jetstream.WithStallWait(natsPatience))
	return err
}

func (c *natsConnection) count(ctx context.Context, topic string) (n int, err error) {
	err = insist(ctx, time.Second, func(ctx context.Context) error {
		stream, err := c.survivor.Stream(ctx, topic)
		if err == nil {
			n = int(stream.CachedInfo().State.Msgs)
		}
		return err
	})
	return n, err
}

// read with no started takes any replica. A timed one wants the server that it is connected to.
func (c *natsConnection) read(ctx context.Context, topic string, n int, started func(), handle func([]byte)) error {
	if started == nil {
		c = c.survivor
	}
	var consumer jetstream.Consumer
	err := insist(ctx, 5*time.Second, func(ctx context.Context) (err error) {
		consumer, err = c.OrderedConsumer(ctx, topic, jetstream.OrderedConsumerConfig{})
		if err == nil && started != nil && consumer.CachedInfo().Cluster.Leader != c.server {
			err = errors.Join(errors.New("the consumer is on another server"), c.DeleteConsumer(ctx, topic, consumer.CachedInfo().Name))
		}
		return err
	})
	if err != nil {
		return err
	}
	if started != nil {
		started()
	}
	done := make(chan struct{})
	consuming, err := consumer.Consume(func(m jetstream.Msg) {
		handle(m.Data())
		if n--; n == 0 {
			close(done)
		}
	}, jetstream.PullMaxMessagesWithBytesLimit(natsWindow, natsPullBytes))
	if err != nil {
		return err
	}
	defer consuming.Stop()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
