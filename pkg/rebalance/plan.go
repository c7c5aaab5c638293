package rebalance

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/braid/braid/pkg/placement"
	"github.com/braid/braid/pkg/ring"
)

// Node is a storage node, and whether it is up.
type Node struct {
	ring.Node
	Up bool
}

// Group is the live membership of a vnode.
type Group struct {
	Vnode uint32
	// Leader is empty when the group has none, and so cannot change.
	Leader string
	Voters []string
	// Learners have been added by a change that did not finish.
	Learners []string
}

// Plan is the way from where the groups are to where they belong.
type Plan struct {
	// Changes can be made now. Repairs come first.
	Changes []Change
	// Blocked are needed and must wait. Their Reason says for what.
	Blocked []Change
	// Transfers spread leadership. There are none until no change is left.
	Transfers []Transfer
}

// Place chooses the nodes of a new vnode among those that are active and up. NewPlan leaves such
// a vnode where it is.
func Place(vnode uint32, nodes []Node, policy placement.Policy) ([]string, error) {
	return placement.Place(key(vnode), candidates(nodes, nil, policy), policy)
}

func key(vnode uint32) string { return "vnode/" + strconv.FormatUint(uint64(vnode), 10) }

// candidates lists the nodes that may hold a replica of a group. Its voters stay candidates while
// they are down or short of disk, so that a passing fault moves nothing.
func candidates(nodes []Node, voters []string, policy placement.Policy) []placement.Node {
	var list []placement.Node
	for _, n := range nodes {
		c := placement.Node{ID: n.ID, Attributes: n.Attributes}
		switch voter := slices.Contains(voters, n.ID); {
		case n.State != ring.Active || !policy.Admits(c):
		case voter:
			list = append(list, c.WithRoom())
		case n.Up && c.HasRoom():
			list = append(list, c)
		}
	}
	return list
}

// NewPlan compares each group with its placement under policy. A voter that is not among nodes
// counts as removed.
func NewPlan(groups []Group, nodes []Node, policy placement.Policy) Plan {
	p := planner{nodes: nodes, byID: make(map[string]Node, len(nodes)), policy: policy}
	for _, n := range nodes {
		p.byID[n.ID] = n
	}
	for _, g := range groups {
		p.consider(g)
	}
	slices.SortStableFunc(p.Changes, func(a, b Change) int { return trueFirst(a.Repair, b.Repair) })
	if len(p.Changes) == 0 {
		p.Transfers = spread(groups, p.byID)
	}
	return p.Plan
}

type planner struct {
	Plan
	nodes  []Node
	byID   map[string]Node
	policy placement.Policy
}

func (p *planner) consider(g Group) {
	change, obstacle := p.change(g)
	if stray := without(g.Learners, change.Add); len(stray) > 0 && g.Leader != "" {
		p.Changes = append(p.Changes, Change{Vnode: g.Vnode, Remove: stray, Reason: "left over from an unfinished move"})
	}
	needed := len(change.Add)+len(change.Remove) > 0
	if needed {
		obstacle = p.obstacle(g, change)
	}
	switch {
	case obstacle != "":
		change.Reason += ", but " + obstacle
		p.Blocked = append(p.Blocked, change)
	case needed:
		p.Changes = append(p.Changes, change)
	}
}

// change takes g as far towards its placement as the nodes allow, and says what keeps it short.
func (p *planner) change(g Group) (change Change, shortfall string) {
	change = Change{Vnode: g.Vnode, Reason: p.defect(g)}
	change.Repair = change.Reason != ""

	eligible := candidates(p.nodes, g.Voters, p.policy)
	policy := p.policy
	if len(eligible) < policy.Replicas {
		policy.Replicas = len(eligible)
		shortfall = fmt.Sprintf("the policy needs %d nodes and the number eligible is %d", p.policy.Replicas, len(eligible))
	}
	want, err := placement.Place(key(g.Vnode), eligible, policy)
	if err != nil {
		return change, err.Error()
	}
	change.Add, change.Remove = without(want, g.Voters), without(g.Voters, want)
	// Replacing the dead first keeps the most voters up at each step.
	slices.SortStableFunc(change.Remove, func(a, b string) int { return trueFirst(!p.byID[a].Up, !p.byID[b].Up) })
	// A leaver with no successor stays, unless the group is too large.
	change.Remove = change.Remove[:min(len(change.Remove), max(len(change.Add), len(change.Add)+len(g.Voters)-p.policy.Replicas))]
	if !change.Repair && len(change.Add) > 0 {
		change.Reason = p.name(change.Add[0]) + " takes its share"
	}
	return change, shortfall
}

// defect says what is wrong with the group's voters, if anything is.
func (p *planner) defect(g Group) string {
	replicas := make([]placement.Node, len(g.Voters))
	for i, id := range g.Voters {
		n, known := p.byID[id]
		if !known {
			n.State = ring.Removed
		}
		if n.State != ring.Active {
			return fmt.Sprintf("%s is %s", p.name(id), n.State)
		}
		replicas[i] = placement.Node{ID: id, Attributes: n.Attributes}
	}
	if violations := placement.Check(replicas, p.policy); len(violations) > 0 {
		return string(violations[0])
	}
	return ""
}

// obstacle says why a change cannot be made now. Evening the load is not worth any risk, so it
// waits until every voter that stays is up.
func (p *planner) obstacle(g Group, change Change) string {
	if g.Leader == "" {
		return "the vnode has no leader"
	}
	for _, id := range without(g.Voters, change.Remove) {
		if !change.Repair && !p.byID[id].Up {
			return p.name(id) + " is down"
		}
	}
	return ""
}

func (p *planner) name(id string) string { return cmp.Or(p.byID[id].Name, id) }

func without(list, drop []string) []string {
	var rest []string
	for _, id := range list {
		if !slices.Contains(drop, id) {
			rest = append(rest, id)
		}
	}
	return rest
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}
