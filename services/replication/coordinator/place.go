package coordinator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/braid/braid/internal/fault"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/placement"
	"github.com/braid/braid/pkg/quorum"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/replication/metadata"
)

// shunFor is how long a node that failed as primary is passed over for that role.
const shunFor = 30 * time.Second

// site is where a new segment goes.
type site struct {
	nodes []string // the primary first
	boot  string
	// ideal is false if some node is down, in trouble, leaving or short of disk, for want of better.
	ideal bool
}

func placementKey(topic *metadata.Topic, segment uint64) string {
	return fmt.Sprintf("%016x/%d", topic.ID(), segment)
}

// placer chooses sites as of one moment.
type placer struct {
	cluster
	// pulse is a node's account of itself, or nil if it is down.
	pulse func(node string) *replicationv1.NodeStatus
	shuns func(node string) bool
}

func (c *Coordinator) placer(ctx context.Context) placer {
	return placer{c.service.cluster(), c.service.pulses(ctx), c.shuns}
}

// trouble tells why a node cannot take writes, and is empty if it can.
func (p placer) trouble(id string) string {
	switch status := p.pulse(id); {
	case status == nil:
		return p.node(id).name + " is down"
	case status.GetTrouble() != "":
		return p.node(id).name + ": " + status.GetTrouble()
	}
	return ""
}

func (p placer) fit(id string) bool { return p.trouble(id) == "" }

// place finds the site of a range's next segment, where a majority must be able to take writes.
func (p placer) place(topic *metadata.Topic, rangeID uint64) (site, error) {
	chosen, err := p.choose(placementKey(topic, topic.NextSegment())+fmt.Sprint("/", rangeID), p.policy(topic.Settings()))
	if err != nil {
		return site{}, fault.New(logv1.Reason_REASON_TOO_FEW_NODES,
			"cannot place a segment of topic %q: %v; start more nodes, or change the placement policy", topic.Name(), err)
	}
	var troubles []string
	ideal := true
	for _, id := range chosen {
		if !p.fit(id) {
			troubles = append(troubles, p.trouble(id))
		}
		ideal = ideal && p.fit(id) && p.node(id).welcoming()
	}
	if need := quorum.Size(len(chosen)); len(chosen)-len(troubles) < need {
		return site{}, fault.New(logv1.Reason_REASON_TOO_FEW_NODES,
			"topic %q needs %d nodes that can take writes (%s); bring them back or free disk space, and see `braid cluster status`",
			topic.Name(), need, strings.Join(troubles, "; "))
	}
	slices.SortStableFunc(chosen, func(a, b string) int {
		return cmp.Or(falseFirst(!p.fit(a), !p.fit(b)), falseFirst(p.shuns(a), p.shuns(b)))
	})
	return site{nodes: chosen, boot: p.pulse(chosen[0]).GetBoot(), ideal: ideal}, nil
}

// choose takes the pulse only of the nodes that placement picks. Where those that are welcoming
// and fit are too few it adds reluctant ones, and then ones that are down.
func (p placer) choose(key string, policy placement.Policy) ([]string, error) {
	var (
		candidates []placement.Node
		reserve    []node
		unfit      = map[string]bool{} // of those picked so far
	)
	for _, n := range p.nodes {
		switch {
		case n.welcoming():
			candidates = append(candidates, n.Node)
		case n.state != ring.Removed && policy.Admits(n.Node):
			reserve = append(reserve, n)
		}
	}
	for {
		chosen, err := placement.Place(key, candidates, policy)
		if err != nil && len(reserve) == 0 {
			return nil, err
		} else if err != nil {
			slices.SortFunc(reserve, func(a, b node) int {
				return cmp.Or(falseFirst(unfit[a.ID], unfit[b.ID]), falseFirst(!a.alive, !b.alive), cmp.Compare(a.ID, b.ID))
			})
			candidates, reserve = append(candidates, reserve[0].atLastResort()), reserve[1:]
			continue
		}
		failed := slices.DeleteFunc(slices.Clone(chosen), func(id string) bool { return unfit[id] || p.fit(id) })
		if len(failed) == 0 {
			return chosen, nil
		}
		candidates = slices.DeleteFunc(candidates, func(n placement.Node) bool { return slices.Contains(failed, n.ID) })
		for _, id := range failed {
			unfit[id], reserve = true, append(reserve, p.node(id))
		}
	}
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	default:
		return 1
	}
}

func (c *Coordinator) shun(node string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shunned[node] = time.Now()
}

func (c *Coordinator) shuns(node string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Since(c.shunned[node]) < shunFor
}
