// Shard uses Braid's membership API and the packages ring, placement and rebalance to shard a
// service that is not Braid: a key-value cache.
//
// Each member with the attribute cache=on stands for one cache server. The servers are maps in this
// process, where a real service would call them over the network.
//
//	braid dev --nodes 4
//	go run ./examples/shard
//	braid cluster attr n1 cache=on    # and n2, n3, n4
//	braid cluster attr n1 cache=      # its shards move away, and no key is lost
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/gen/braid/membership/v1/membershipv1connect"
	"github.com/braid/braid/pkg/placement"
	"github.com/braid/braid/pkg/rebalance"
)

const keys = 1000

func main() {
	url := flag.String("url", "http://127.0.0.1:7400", "any member of a Braid cluster")
	flag.Parse()
	client := connect.NewClient(connecthttp.NewTransport(http.DefaultClient, *url))
	log.Fatal(run(context.Background(), client, os.Stdout))
}

// run keeps the cache's shards on the right members until the watch ends.
func run(ctx context.Context, client *connect.Client, out io.Writer) error {
	watch, err := membershipv1connect.NewMembershipServiceClient(client).WatchMembers(ctx, &membershipv1.WatchMembersRequest{})
	if err != nil {
		return err
	}
	defer watch.Close()

	policy := placement.Policy{Replicas: 2, SpreadBy: "rack", Require: map[string]string{"cache": "on"}}
	var c *cache
	for {
		view, err := watch.Receive()
		if err != nil {
			return err
		}
		nodes := servers(view.GetMembers())
		if c == nil {
			if c, err = newCache(nodes, policy); err != nil {
				fmt.Fprintf(out, "waiting for members with cache=on: %v\n", err)
				continue
			}
			for i := range keys {
				c.put(fmt.Sprint("key-", i), "value")
			}
		}
		moved, err := c.rebalance(ctx, nodes)
		if err != nil {
			return err
		}
		found := 0
		for i := range keys {
			if _, ok := c.get(fmt.Sprint("key-", i)); ok {
				found++
			}
		}
		fmt.Fprintf(out, "moved %d of %d shards; %d of %d keys found\n", len(moved), shards, found, keys)
	}
}

// servers gives up on a dead member at once. A service whose copies are costly would wait.
func servers(members []*membershipv1.Member) []rebalance.Node {
	var nodes []rebalance.Node
	for _, m := range members {
		if m.GetStatus() != membershipv1.Status_STATUS_DEAD {
			nodes = append(nodes, rebalance.Node{ID: m.GetId(), Name: m.GetName(), Attributes: m.GetAttributes(), Up: true})
		}
	}
	return nodes
}
