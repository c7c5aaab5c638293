package main

import (
	"context"
	"maps"
	"slices"

	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/placement"
	"github.com/braid/braid/pkg/rebalance"
	"github.com/braid/braid/pkg/ring"
)

const shards = 16

// cache routes each key by a ring of its own, whose vnodes are its shards.
type cache struct {
	policy   placement.Policy
	ring     ring.Topology
	replicas map[replica]map[string]string
}

type replica struct {
	server string
	shard  uint32
}

func newCache(nodes []rebalance.Node, policy placement.Policy) (*cache, error) {
	c := &cache{policy: policy, replicas: map[replica]map[string]string{}}
	var genesis ring.Genesis
	for i, arc := range keyspace.Tile(shards) {
		id := uint32(i + 1)
		placed, err := rebalance.Place(id, nodes, policy)
		if err != nil {
			return nil, err
		}
		for _, server := range placed {
			c.replicas[replica{server, id}] = map[string]string{}
		}
		genesis.Vnodes = append(genesis.Vnodes, ring.Vnode{ID: id, Arc: arc, Nodes: placed})
	}
	var err error
	c.ring, err = ring.New(genesis)
	return c, err
}

func (c *cache) put(key, value string) {
	shard := c.ring.Route(key)
	for _, server := range shard.Nodes {
		c.replicas[replica{server, shard.ID}][key] = value
	}
}

func (c *cache) get(key string) (string, bool) {
	shard := c.ring.Route(key)
	value, ok := c.replicas[replica{shard.Nodes[0], shard.ID}][key]
	return value, ok
}

// rebalance plans from where the shards are, and has the executor call add and remove.
func (c *cache) rebalance(ctx context.Context, nodes []rebalance.Node) ([]rebalance.Change, error) {
	var groups []rebalance.Group
	for _, shard := range c.ring.Vnodes() {
		g := rebalance.Group{Vnode: shard.ID, Voters: shard.Nodes}
		// A shard can change only while it has a leader: here, a live server to copy from.
		for _, n := range nodes {
			if slices.Contains(shard.Nodes, n.ID) {
				g.Leader = n.ID
			}
		}
		groups = append(groups, g)
	}
	// With several instances of this program, the last argument would ask whether this one leads.
	return rebalance.ApplyPlan(ctx, rebalance.NewPlan(groups, nodes, c.policy).Changes, c.add, c.remove, nil)
}

// add fills the new replica, and only then routes to it.
func (c *cache) add(_ context.Context, change rebalance.Change, server string) error {
	shard, _ := c.ring.Vnode(change.Vnode)
	if slices.Contains(shard.Nodes, server) {
		return nil
	}
	c.replicas[replica{server, shard.ID}] = maps.Clone(c.replicas[replica{shard.Nodes[0], shard.ID}])
	return c.place(shard.ID, append(slices.Clone(shard.Nodes), server))
}

// remove stops routing to the old replica, and only then deletes it.
func (c *cache) remove(_ context.Context, change rebalance.Change, server string) error {
	shard, _ := c.ring.Vnode(change.Vnode)
	if err := c.place(shard.ID, slices.DeleteFunc(slices.Clone(shard.Nodes), func(id string) bool { return id == server })); err != nil {
		return err
	}
	delete(c.replicas, replica{server, shard.ID})
	return nil
}

func (c *cache) place(shard uint32, servers []string) error {
	next, err := c.ring.WithPlacements(map[uint32][]string{shard: servers})
	if err == nil {
		c.ring = next
	}
	return err
}
