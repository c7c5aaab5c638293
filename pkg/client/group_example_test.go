package client_test

import (
	"context"
	"fmt"

	"github.com/braid/braid/pkg/client"
)

// startWithOrders returns a client of a cluster whose topic "orders" has three records.
func startWithOrders(ctx context.Context) (_ *client.Client, stop func()) {
	addr, stopCluster := startCluster()
	c, err := client.New(client.Config{Addrs: []string{addr}})
	must(err)
	_, err = c.CreateTopic(ctx, "orders", nil)
	must(err)
	must(c.Producer("orders", client.ProducerConfig{}).Produce(ctx,
		client.Record{Value: []byte("placed")}, client.Record{Value: []byte("paid")}, client.Record{Value: []byte("shipped")}))
	return c, func() { c.Close(); stopCluster() }
}

func ExampleClient_ConsumeGroup() {
	ctx := context.Background()
	c, stop := startWithOrders(ctx)
	defer stop()

	// A service would leave out StopAtEnd, and run until its context ends.
	for run := range 2 {
		must(c.ConsumeGroup(ctx, "orders", "billing", client.MemberConfig{StopAtEnd: true},
			func(_ context.Context, record *client.Delivery) error {
				fmt.Printf("run %d: %s\n", run, record.Value)
				return nil
			}))
	}
	// Output:
	// run 0: placed
	// run 0: paid
	// run 0: shipped
}

func ExampleMember_Receipt() {
	ctx := context.Background()
	c, stop := startWithOrders(ctx)
	defer stop()

	member, err := c.Join(ctx, "orders", "billing", client.MemberConfig{})
	must(err)
	records, err := member.Poll(ctx, 100)
	must(err)
	fmt.Printf("committing up to %s\n", records[1].Value)
	must(c.Commit(ctx, "orders", "billing", member.Receipt(1)))
	must(member.Close())

	group, err := c.DescribeGroup(ctx, "orders", "billing")
	must(err)
	fmt.Printf("next is %s\n", group.GetStuck().GetValue())
	// Output:
	// committing up to paid
	// next is shipped
}
