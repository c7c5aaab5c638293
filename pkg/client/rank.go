package client

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

// shunFor is how long a node that has failed a read is tried last.
const shunFor = 10 * time.Second

// zone is an attribute of the nodes that are near. The zero value matches none.
type zone struct{ key, value string }

func parseZone(text string) zone {
	if key, value, ok := strings.Cut(text, "="); ok {
		return zone{key, value}
	}
	return zone{"zone", text}
}

func (z zone) holds(node *logv1.Node) bool {
	return z.value != "" && node.GetAttributes()[z.key] == z.value
}

// rank orders a segment's replicas, the most promising first. Among equals that is the primary,
// or this node's own copy if any replica serves the read.
func (c *Client) rank(segment *logv1.Segment, nodes map[string]*logv1.Node, anyServes bool) []*logv1.Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.shunned, func(_ string, since time.Time) bool { return time.Since(since) > shunFor })
	var ranked []*logv1.Node
	faults := map[*logv1.Node]int{}
	for _, replica := range segment.GetReplicas() {
		node := cmp.Or(nodes[replica.GetNode()], &logv1.Node{Id: replica.GetNode()})
		ranked = append(ranked, node)
		_, shunned := c.shunned[node.GetId()]
		for _, fault := range []bool{ // the worst first
			shunned || !node.GetAlive(),
			sealed(segment) && !replica.GetComplete(),
			!c.zone.holds(node),
			anyServes && node.GetId() != c.self,
		} {
			if faults[node] *= 2; fault {
				faults[node]++
			}
		}
	}
	slices.SortStableFunc(ranked, func(a, b *logv1.Node) int { return faults[a] - faults[b] })
	return ranked
}

func (c *Client) shun(node string) {
	c.network.lost(node)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shunned[node] = time.Now()
}
