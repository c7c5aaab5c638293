package main

import (
	"context"
	"sync"

	"github.com/braid/braid/pkg/client"
)

// braidConnection is the Go client, with no options set.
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
