// Package placement chooses the nodes for the replicas of a vnode or a segment, by rendezvous
// hashing spread over the values of an attribute. A node that joins or leaves changes at most one
// replica of any key.
//
// It is pure, and never judges whether a node is up or draining: callers pass only the nodes that
// may be used.
package placement

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/braid/braid/pkg/keyspace"
)

// A node that is short of disk announces the attribute DiskAttribute with the value DiskLow.
// It keeps the replicas that it has and is given no more.
const (
	DiskAttribute = "braid.disk"
	DiskLow       = "low"
)

// ErrUnsatisfiable means that the nodes on offer cannot meet the policy.
var ErrUnsatisfiable = errors.New("the placement policy cannot be met")

// Node is a candidate for a replica.
type Node struct {
	ID         string
	Attributes map[string]string
}

// HasRoom reports whether n may be given another replica.
func (n Node) HasRoom() bool { return n.Attributes[DiskAttribute] != DiskLow }

// WithRoom returns n as it would be with disk to spare.
func (n Node) WithRoom() Node {
	if !n.HasRoom() {
		n.Attributes = maps.Clone(n.Attributes)
		delete(n.Attributes, DiskAttribute)
	}
	return n
}

// Place returns the ids of the nodes for key, best first. The order of nodes does not matter.
func Place(key string, nodes []Node, policy Policy) ([]string, error) {
	return Repair(key, nil, nodes, policy)
}

// Repair is Place for replicas that exist and are costly to move. It keeps those of current that
// are among nodes, except where the policy or a more even spread demands a change.
func Repair(key string, current []string, nodes []Node, policy Policy) ([]string, error) {
	ranked := rank(key, current, nodes, policy)
	if len(ranked) < policy.Replicas {
		return nil, fmt.Errorf("%w: it needs %d nodes, and the number eligible is %d",
			ErrUnsatisfiable, policy.Replicas, len(ranked))
	}
	ids := make([]string, policy.Replicas)
	domains := 0
	for i, c := range ranked[:policy.Replicas] {
		ids[i] = c.id
		if c.round == 0 {
			domains++
		}
	}
	if policy.Hard && domains < policy.MinDomains {
		return nil, fmt.Errorf("%w: it needs %d values of %q, and the eligible nodes have %d",
			ErrUnsatisfiable, policy.MinDomains, policy.SpreadBy, domains)
	}
	return ids, nil
}

type candidate struct {
	id     string
	domain string
	cost   int // 0 for a node that has the replica, else 1
	score  uint64
	round  int // how many better candidates share its domain
}

// rank orders the eligible nodes so that every domain has its turn before any has a second.
func rank(key string, current []string, nodes []Node, policy Policy) []candidate {
	hash := keyspace.HashString(key)
	ranked := make([]candidate, 0, len(nodes))
	for _, n := range nodes {
		c := candidate{id: n.ID, domain: policy.domain(n), score: score(hash, n.ID)}
		if !slices.Contains(current, n.ID) {
			if !n.HasRoom() {
				continue
			}
			c.cost = 1
		}
		if policy.Admits(n) {
			ranked = append(ranked, c)
		}
	}
	slices.SortFunc(ranked, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.cost, b.cost), cmp.Compare(b.score, a.score), cmp.Compare(a.id, b.id))
	})
	taken := map[string]int{}
	for i := range ranked {
		ranked[i].round = taken[ranked[i].domain]
		taken[ranked[i].domain]++
	}
	slices.SortStableFunc(ranked, func(a, b candidate) int { return cmp.Compare(a.round, b.round) })
	return ranked
}

// score mixes the two hashes with the SplitMix64 finalizer, so that each key orders the nodes
// independently.
func score(key uint64, node string) uint64 {
	x := key ^ keyspace.HashString(node)
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
