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

// place chooses the nodes of a topic's next segment. Where the welcoming nodes are too few it
// adds reluctant ones, then ones that are down, so long as a majority can take writes.
func (c *Coordinator) place(ctx context.Context, topic *metadata.Topic, rangeID uint64) (site, error) {
	var (
		roster     = c.service.roster()
		policy     = roster.policy(topic.Settings())
		key        = placementKey(topic, topic.NextSegment()) + fmt.Sprint("/", rangeID)
		candidates []placement.Node
		reserve    []node
		boots      = map[string]string{} // of the healthy nodes among those asked
		troubles   = map[string]string{} // of the others
	)
	for _, n := range roster.all() {
		switch {
		case n.welcoming():
			candidates = append(candidates, n.Node)
		case n.state != ring.Removed && policy.Admits(n.Node):
			reserve = append(reserve, n)
		}
	}
	for {
		chosen, err := placement.Place(key, candidates, policy)
		if err != nil {
			if len(reserve) == 0 {
				return site{}, fault.New(logv1.Reason_REASON_TOO_FEW_NODES,
					"cannot place a segment of topic %q: %v; start more nodes, or change the placement policy", topic.Name(), err)
			}
			// The least unfit: not known to be in trouble, then alive.
			slices.SortFunc(reserve, func(a, b node) int {
				return cmp.Or(falseFirst(troubles[a.ID] != "", troubles[b.ID] != ""), falseFirst(!a.alive, !b.alive), cmp.Compare(a.ID, b.ID))
			})
			candidates, reserve = append(candidates, reserve[0].atLastResort()), reserve[1:]
			continue
		}
		unfit := c.examine(ctx, roster, chosen, boots, troubles)
		if len(unfit) == 0 {
			return c.arrange(topic, roster, chosen, boots, troubles)
		}
		candidates = slices.DeleteFunc(candidates, func(n placement.Node) bool { return slices.Contains(unfit, n.ID) })
		for _, id := range unfit {
			reserve = append(reserve, roster.node(id))
		}
	}
}

// examine takes the pulse of the nodes not yet asked, and returns those of them that are unfit.
func (c *Coordinator) examine(ctx context.Context, roster roster, nodes []string, boots, troubles map[string]string) (unfit []string) {
	for _, id := range nodes {
		if boots[id] != "" || troubles[id] != "" {
			continue
		}
		switch status, err := c.service.Monitor.Status(ctx, id); {
		case err != nil:
			troubles[id], unfit = roster.node(id).name+" is down", append(unfit, id)
		case status.GetTrouble() != "":
			troubles[id], unfit = roster.node(id).name+": "+status.GetTrouble(), append(unfit, id)
		default:
			boots[id] = status.GetBoot()
		}
	}
	return unfit
}

// arrange puts the best primary first.
func (c *Coordinator) arrange(topic *metadata.Topic, roster roster, chosen []string, boots, troubles map[string]string) (site, error) {
	var problems []string
	ideal := true
	for _, id := range chosen {
		if trouble := troubles[id]; trouble != "" {
			problems = append(problems, trouble)
		}
		ideal = ideal && troubles[id] == "" && roster.node(id).welcoming()
	}
	if need := quorum.Size(len(chosen)); len(chosen)-len(problems) < need {
		return site{}, fault.New(logv1.Reason_REASON_TOO_FEW_NODES,
			"topic %q needs %d nodes that can take writes (%s); bring them back or free disk space, and see `braid cluster status`",
			topic.Name(), need, strings.Join(problems, "; "))
	}
	slices.SortStableFunc(chosen, func(a, b string) int {
		return cmp.Or(falseFirst(boots[a] == "", boots[b] == ""), falseFirst(c.shuns(a), c.shuns(b)))
	})
	return site{nodes: chosen, boot: boots[chosen[0]], ideal: ideal}, nil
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
