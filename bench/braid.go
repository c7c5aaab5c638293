package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/braid/braid/pkg/client"
)

const braidName = "Braid"

// braidCluster is three `braid serve` processes with default settings.
type braidCluster struct {
	program, dir string
	addrs        []string
	servers      []*process
	admin        *braidConnection

	mu      sync.Mutex
	clients []*client.Client
}

func startBraid(ctx context.Context, bin, dir string) (_ system, err error) {
	c := &braidCluster{program: filepath.Join(bin, "braid"), dir: dir}
	if c.addrs, err = freeAddrs(nodes); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			c.close()
		}
	}()
	for i := range nodes {
		server, err := c.serve(i)
		if err != nil {
			return nil, err
		}
		c.servers = append(c.servers, server)
	}
	if err := insist(ctx, runTimeout, func(ctx context.Context) error { return output(c.command(ctx, "cluster", "init")) }); err != nil {
		return nil, err
	}
	for _, server := range c.servers {
		if err := awaitReady(ctx, server); err != nil {
			return nil, err
		}
	}
	c.admin, err = c.dial()
	return c, err
}

func (c *braidCluster) serve(i int) (*process, error) {
	name := fmt.Sprint("n", i)
	args := []string{"serve", "--name", name, "--data", filepath.Join(c.dir, name), "--listen", c.addrs[i]}
	if i > 0 {
		args = append(args, "--join", c.addrs[0])
	}
	return startProcess(name, c.addrs[i], filepath.Join(c.dir, name+".log"), c.program, args...)
}

func awaitReady(ctx context.Context, server *process) error {
	return insist(ctx, time.Second, func(ctx context.Context) error {
		_, err := get(ctx, server, "/readyz")
		return err
	})
}

func get(ctx context.Context, server *process, path string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+server.addr+path, nil)
	if err != nil {
		return nil, err
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	if err == nil && res.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s of %s: %s", path, server.name, body)
	}
	return body, err
}

func (c *braidCluster) command(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, c.program, append(args, "--addr", c.addrs[0])...)
}

func (c *braidCluster) close() {
	for _, cl := range c.clients {
		cl.Close()
	}
	for _, server := range c.servers {
		server.kill()
	}
}

func (c *braidCluster) processes() []*process { return c.servers }

func (*braidCluster) width() int { return 1 }

func (*braidCluster) suspects() int { return nodes }

func (c *braidCluster) suspect(i int, _ string) *process { return c.servers[i] }

func (c *braidCluster) create(ctx context.Context, topic string) error {
	_, err := c.admin.CreateTopic(ctx, topic, nil)
	return err
}

func (c *braidCluster) connect(context.Context, string) (connection, error) { return c.dial() }

func (c *braidCluster) dial() (*braidConnection, error) {
	cl, err := client.New(client.Config{Addrs: c.addrs})
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clients = append(c.clients, cl)
	return &braidConnection{Client: cl}, nil
}

type braidConnection struct {
	*client.Client
	producers sync.Map // by topic
}

func (c *braidConnection) producer(topic string) *client.Producer {
	p, ok := c.producers.Load(topic)
	if !ok {
		p, _ = c.producers.LoadOrStore(topic, c.Producer(topic, client.ProducerConfig{}))
	}
	return p.(*client.Producer)
}

func (c *braidConnection) stream(ctx context.Context, topics []string, _ int, next func() []byte) error {
	producers := make([]*client.Producer, len(topics))
	for i, topic := range topics {
		producers[i] = c.producer(topic)
	}
	for i, value := 0, next(); value != nil; i, value = i+1, next() {
		if err := producers[i%len(producers)].Send(ctx, client.Record{Value: value}); err != nil {
			return err
		}
	}
	for _, p := range producers {
		if err := p.Flush(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *braidConnection) write(ctx context.Context, topic string, value []byte) error {
	return c.producer(topic).Produce(ctx, client.Record{Value: value})
}

func (c *braidConnection) persist(ctx context.Context, topic string, value []byte) error {
	return c.write(ctx, topic, value)
}

func (c *braidConnection) send(ctx context.Context, topic string, value []byte) error {
	return c.producer(topic).Send(ctx, client.Record{Value: value})
}

func (c *braidConnection) count(ctx context.Context, topic string) (int, error) {
	if _, err := c.Seek(ctx, topic, client.End()); err != nil { // which seals a segment whose primary is gone
		return 0, err
	}
	description, err := c.DescribeTopic(ctx, topic)
	return int(description.GetRecords()), err
}

func (c *braidConnection) read(ctx context.Context, topic string, n int, started func(), handle func([]byte)) error {
	if started != nil { // before opening, since a consumer reads ahead from then on
		started()
	}
	consumer, err := c.Consumer(ctx, topic, client.ConsumerConfig{Follow: true})
	if err != nil {
		return err
	}
	defer consumer.Close()
	for range n {
		delivery, err := consumer.Next(ctx)
		if err != nil {
			return err
		}
		handle(delivery.Value)
	}
	return nil
}
