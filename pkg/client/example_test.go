package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"

	"github.com/braid/braid/internal/devcluster"
	"github.com/braid/braid/pkg/client"
)

// startCluster stands in for a cluster of your own, such as that of `braid dev`.
func startCluster() (addr string, stop func()) {
	dir, err := os.MkdirTemp("", "braid-example-")
	must(err)
	cluster, err := devcluster.Start(context.Background(), devcluster.Config{
		Nodes: 1, DataDir: dir, Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler),
	})
	must(err)
	return cluster.Addr(), func() { must(errors.Join(cluster.Close(context.Background()), os.RemoveAll(dir))) }
}

func must(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func Example() {
	addr, stop := startCluster()
	defer stop()
	ctx := context.Background()

	c, err := client.New(client.Config{Addrs: []string{addr}})
	must(err)
	defer c.Close()
	_, err = c.CreateTopic(ctx, "orders", nil)
	must(err)

	producer := c.Producer("orders", client.ProducerConfig{})
	for _, state := range []string{"placed", "paid", "shipped"} {
		must(producer.Send(ctx, client.Record{Key: []byte("order-42"), Value: []byte(state)}))
	}
	must(producer.Flush(ctx))

	consumer, err := c.Consumer(ctx, "orders", client.ConsumerConfig{})
	must(err)
	defer consumer.Close()
	for {
		record, err := consumer.Next(ctx)
		if errors.Is(err, io.EOF) {
			break
		}
		must(err)
		fmt.Printf("%s %s\n", record.Key, record.Value)
	}
	// Output:
	// order-42 placed
	// order-42 paid
	// order-42 shipped
}

func ExampleConsumer_Cursor() {
	addr, stop := startCluster()
	defer stop()
	ctx := context.Background()

	c, err := client.New(client.Config{Addrs: []string{addr}})
	must(err)
	defer c.Close()
	_, err = c.CreateTopic(ctx, "jobs", nil)
	must(err)
	must(c.Producer("jobs", client.ProducerConfig{}).Produce(ctx, client.Record{Value: []byte("first")}, client.Record{Value: []byte("second")}))

	// Each turn is a new consumer, as after a restart. The cursor is all that it needs.
	saved := ""
	for range 2 {
		consumer, err := c.Consumer(ctx, "jobs", client.ConsumerConfig{From: client.AtCursor(saved), Follow: true})
		must(err)
		record, err := consumer.Next(ctx)
		must(err)
		fmt.Printf("%s\n", record.Value)
		saved = consumer.Cursor()
		consumer.Close()
	}
	// Output:
	// first
	// second
}

func ExampleProducer_ProduceNumbered() {
	addr, stop := startCluster()
	defer stop()
	ctx := context.Background()

	c, err := client.New(client.Config{Addrs: []string{addr}})
	must(err)
	defer c.Close()
	_, err = c.CreateTopic(ctx, "sales", nil)
	must(err)

	producer, number := c.Producer("sales", client.ProducerConfig{}), client.Number{Producer: "till-7", Sequence: 1}
	must(producer.ProduceNumbered(ctx, number, client.Record{Value: []byte("2 apples")}))
	number.Retry = true
	must(producer.ProduceNumbered(ctx, number, client.Record{Value: []byte("2 apples")})) // stored once

	err = producer.ProduceNumbered(ctx, number, client.Record{Value: []byte("3 pears")})
	if failure, ok := errors.AsType[*client.ProduceError](err); ok {
		fmt.Println(client.Reason(err), "in doubt:", failure.InDoubt)
	}
	// Output: REASON_SEQUENCE_REUSED in doubt: false
}
