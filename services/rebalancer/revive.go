package rebalancer

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/rebalance"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/rebalancer/survey"
)

// casualty is a vnode that will never have a leader by itself.
type casualty struct {
	ring.Vnode
	survivor string // empty if every replica is gone
	// unformed is set if it has lost nothing, but an earlier recovery reached too few of its founders.
	unformed bool
	// absent are its voters that are up but hold no replica, which only a leader could give them.
	absent []string
}

func casualtyOf(casualties []casualty, vnode uint32) (casualty, bool) {
	i := slices.IndexFunc(casualties, func(c casualty) bool { return c.ID == vnode })
	if i < 0 {
		return casualty{}, false
	}
	return casualties[i], true
}

// findCasualties refuses while a vnode that has no leader waits for a node that is not given up.
func findCasualties(picture *survey.Survey, lost []string) ([]casualty, error) {
	isLost := func(id string) bool { return slices.Contains(lost, id) }
	vnodes := picture.Ring.Vnodes()
	if split, ok := picture.Ring.Pending(); ok && slices.ContainsFunc(split.Target.Nodes, isLost) {
		vnodes = append(slices.Clip(vnodes), split.Target)
	}
	var casualties []casualty
	for _, v := range vnodes {
		if picture.Group(v).Leader != "" {
			continue
		}
		c, down, err := examine(picture, v, isLost)
		if err != nil {
			return nil, err
		}
		if down {
			casualties = append(casualties, c)
		}
	}
	return casualties, nil
}

// examine reports whether a vnode that has no leader is a casualty.
func examine(picture *survey.Survey, v ring.Vnode, isLost func(string) bool) (c casualty, down bool, err error) {
	c, views := casualty{Vnode: v}, picture.Views[v.ID]
	holds := func(id string) bool {
		return slices.ContainsFunc(views, func(view *replicationv1.VnodeStatus) bool { return view.GetNode() == id })
	}
	quorate, electable := true, true
	for _, voters := range electorates(v, views) {
		remaining := slices.DeleteFunc(slices.Clone(voters), isLost)
		if err := requireUp(picture, v.ID, remaining); err != nil {
			return c, false, err
		}
		absent := slices.DeleteFunc(slices.Clone(remaining), holds)
		c.absent = append(c.absent, absent...)
		quorate = quorate && 2*len(remaining) > len(voters)
		electable = electable && 2*(len(remaining)-len(absent)) > len(voters)
	}
	if len(views) == 0 {
		return c, true, nil
	}
	c.survivor = views[0].GetNode()
	switch {
	case !quorate:
	case views[0].GetLastTerm() == 1 && 2*len(views) <= len(v.Nodes):
		c.unformed = true
	case electable:
		return c, false, nil
	default:
		// A founder was missed. It acknowledged nothing, so the survivor has all that was committed,
		// unless the group has since gone on with members that only the ring knows.
		err = requireUp(picture, v.ID, slices.DeleteFunc(slices.Clone(v.Nodes), isLost))
	}
	return c, true, err
}

func requireUp(picture *survey.Survey, vnode uint32, nodes []string) error {
	if i := slices.IndexFunc(nodes, func(id string) bool { return !picture.Up(id) }); i >= 0 {
		return refusal("vnode %d also has a replica on %s, which is down: start it, or name it too if it is gone for good",
			vnode, picture.Handle(nodes[i]))
	}
	return nil
}

// electorates lists the sets of voters that a leader needs a majority of: two, in a joint change.
func electorates(v ring.Vnode, views []*replicationv1.VnodeStatus) [][]string {
	if len(views) == 0 {
		return [][]string{v.Nodes}
	}
	var former []string
	for _, m := range views[0].GetMembers() {
		if role := m.GetRole(); role == replicationv1.VnodeRole_VNODE_ROLE_VOTER || role == replicationv1.VnodeRole_VNODE_ROLE_OUTGOING {
			former = append(former, m.GetNode())
		}
	}
	return [][]string{former, survey.GroupOf(views[0]).Voters}
}

// reviveAll leaves every arc with one vnode that serves it.
func (t *tenure) reviveAll(ctx context.Context, picture *survey.Survey, casualties []casualty, lost []string) error {
	if split, ok := t.ring.Pending(); ok && len(casualties) > 0 {
		err := t.endSplit(ctx, picture, split, casualties)
		if err == nil {
			picture = survey.Take(ctx, t.dir, t.ring)
			casualties, err = findCasualties(picture, lost)
		}
		if err != nil {
			return fmt.Errorf("end the split of vnode %d: %w", split.Source, err)
		}
	}
	for _, c := range casualties {
		if err := t.revive(ctx, picture, c); err != nil {
			return fmt.Errorf("recover vnode %d: %w", c.ID, err)
		}
	}
	// A target may have missed the order to serve, and its source will not repeat it.
	picture = survey.Take(ctx, t.dir, t.ring)
	for _, g := range picture.Groups {
		if views := picture.Views[g.Vnode]; len(views) == 0 || views[0].GetServing() {
			continue
		}
		request := &replicationv1.InstallArcRequest{Vnode: g.Vnode, Nodes: g.Voters, Step: &replicationv1.InstallArcRequest_Activate{Activate: true}}
		if _, err := command(ctx, commandTimeout, contacts(picture, g), func(ctx context.Context, via string) (*replicationv1.InstallArcResponse, error) {
			return t.coordinatorOn(via).InstallArc(ctx, request)
		}); err != nil {
			return fmt.Errorf("activate vnode %d: %w", g.Vnode, err)
		}
	}
	return nil
}

// endSplit settles the pending split so that the ring names whichever group has the topics. Here
// alone the source's log is not the only witness, because what is left of it may be behind.
func (t *tenure) endSplit(ctx context.Context, picture *survey.Survey, split ring.Split, casualties []casualty) error {
	targets := picture.Views[split.Target.ID]
	released := slices.ContainsFunc(targets, (*replicationv1.VnodeStatus).GetServing)
	source, down := casualtyOf(casualties, split.Source)
	switch {
	case released:
	case down && source.survivor == "":
		released = len(targets) > 0 // whatever was copied is all that is left
	default:
		v, _ := t.ring.Vnode(split.Source)
		replicas := contacts(picture, picture.Group(v))
		if down {
			if err := t.revive(ctx, picture, source); err != nil {
				return err
			}
			replicas = []string{source.survivor}
		}
		var err error
		if released, err = t.abortSplit(ctx, split, replicas); err != nil {
			return err
		}
	}
	if released {
		return t.publish(ctx, ring.Topology.CompleteSplit)
	}
	return t.publish(ctx, ring.Topology.ClearPending)
}

// revive lets a vnode of the ring carry on from its survivor alone. Ordinary repair then regrows it.
func (t *tenure) revive(ctx context.Context, picture *survey.Survey, c casualty) error {
	t.log.WarnContext(ctx, "recovering a vnode without its majority", "vnode", c.ID, "survivor", c.survivor)
	t.metrics.count(ctx, "recover", 1)
	var err error
	switch {
	case c.survivor == "":
		return t.restart(ctx, picture, c.Vnode)
	case c.unformed:
		err = t.formVnode(ctx, c.Vnode, c.Nodes, false)
	default:
		err = t.force(ctx, c)
	}
	if err != nil {
		return err
	}
	g, err := t.raiseEpoch(ctx, t.ring.Epoch(), c.ID, []string{c.survivor})
	if err != nil {
		return err
	}
	return t.place(ctx, g)
}

// force makes the survivor the only voter. It may have missed splits, so it is told its arc first:
// otherwise it would coordinate topics beside their real owner.
func (t *tenure) force(ctx context.Context, c casualty) error {
	confine := &replicationv1.Confine{Lo: c.Arc.Lo, Hi: c.Arc.Hi}
	if split, ok := t.ring.Pending(); ok && split.Source == c.ID {
		confine.PendingTarget = split.Target.ID
	}
	encoded, err := proto.Marshal(&replicationv1.Command{Change: &replicationv1.Command_Confine{Confine: confine}})
	if err != nil {
		return err
	}
	request := &replicationv1.ForceRecoverRequest{Vnode: c.ID, Epoch: t.ring.Epoch().Proto(), Command: encoded, Absent: c.absent}
	_, err = command(ctx, copyTimeout, []string{c.survivor}, func(ctx context.Context, node string) (*replicationv1.ForceRecoverResponse, error) {
		return t.vnodesOn(node).ForceRecover(ctx, request)
	})
	return err
}

// restart gives the arc of a vnode that has no replica left to a new, empty one. The ring changes
// first: if the group is then not formed, the next recovery finds it so.
func (t *tenure) restart(ctx context.Context, picture *survey.Survey, gone ring.Vnode) error {
	nodes, err := rebalance.Place(t.ring.NextVnodeID(), picture.Nodes, t.ring.Settings().VnodePolicy)
	if err != nil {
		return fmt.Errorf("%w: start more nodes", err)
	}
	fresh := ring.Vnode{ID: t.ring.NextVnodeID(), Arc: gone.Arc, Nodes: nodes}
	vnodes := slices.Clone(t.ring.Vnodes())
	vnodes[slices.IndexFunc(vnodes, func(v ring.Vnode) bool { return v.ID == gone.ID })] = fresh
	if err := t.publish(ctx, func(r ring.Topology) (ring.Topology, error) { return r.Advance(vnodes) }); err != nil {
		return err
	}
	t.offer(ctx, t.ring, survey.Hosts(t.dir, membershipv1.Service_SERVICE_REPLICATION))
	if err := t.formVnode(ctx, fresh, nodes, false); err != nil {
		return err
	}
	_, err = t.raiseEpoch(ctx, t.ring.Epoch(), fresh.ID, nodes)
	return err
}
