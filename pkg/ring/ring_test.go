package ring_test

import (
	"flag"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"

	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/ring"
)

func TestMain(m *testing.M) {
	// -rapid.seed on the command line overrides this.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func must(t ring.Topology, err error) ring.Topology {
	if err != nil {
		panic(err)
	}
	return t
}

func first(vnodes int) ring.Topology {
	g := ring.Genesis{ClusterID: "c", Etcd: "e", Epoch: ring.Epoch{Counter: 1, Holder: "a"}}
	for i, arc := range keyspace.Tile(vnodes) {
		g.Vnodes = append(g.Vnodes, ring.Vnode{ID: uint32(i + 1), Arc: arc, Nodes: []string{"a", "b"}})
	}
	return must(ring.New(g))
}

// step makes one change of any kind.
func step(t *rapid.T, r ring.Topology) ring.Topology {
	node := rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "node")
	vnode := rapid.SampledFrom(r.Vnodes()).Draw(t, "vnode")
	_, pending := r.Pending()
	switch kind := rapid.IntRange(0, 5).Draw(t, "kind"); {
	case kind == 0:
		return must(r.WithEpoch(r.Epoch().Next(node)))
	case kind == 1:
		return must(r.WithPlacements(map[uint32][]string{vnode.ID: {node}}))
	case kind == 2:
		return must(r.WithNodes(ring.Node{ID: node, State: ring.Draining, Attributes: map[string]string{"x": "1", "y": node}}))
	case pending && kind > 3:
		return must(r.CompleteSplit())
	case pending || vnode.Arc.Lo == vnode.Arc.Hi:
		return must(r.ClearPending())
	default:
		return must(r.BeginSplit(r.NextVnodeID(), rapid.Uint64Range(vnode.Arc.Lo+1, vnode.Arc.Hi).Draw(t, "token"), []string{node}))
	}
}

// rings are short histories from one start, so that versions often clash.
var rings = rapid.Custom(func(t *rapid.T) ring.Topology {
	steps := rapid.IntRange(-1, 3).Draw(t, "steps")
	if steps < 0 {
		return ring.Topology{}
	}
	r := first(2)
	for range steps {
		r = step(t, r)
	}
	return r
})

func TestMergeIsAJoinThatKeepsTheHigherVersion(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b, c := rings.Draw(t, "a"), rings.Draw(t, "b"), rings.Draw(t, "c")
		require.Equal(t, a, ring.Merge(a, a))
		require.Equal(t, ring.Merge(a, b), ring.Merge(b, a))
		require.Equal(t, ring.Merge(ring.Merge(a, b), c), ring.Merge(a, ring.Merge(b, c)))
		require.Equal(t, max(a.Version(), b.Version()), ring.Merge(a, b).Version())
		require.Equal(t, a, ring.Merge(a, ring.Topology{}))
		require.Equal(t, a.Compare(b) == 0, a.Digest() == b.Digest())
	})
}

func TestEveryChangeLeavesEachHashOneOwnerAndTheOldRingIntact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := first(rapid.IntRange(1, 9).Draw(t, "vnodes"))
		for range 20 {
			before := r
			r = step(t, r)
			require.Equal(t, before.Version()+1, r.Version())
			require.Equal(t, must(ring.Unmarshal(before.Marshal())), before)

			var next uint64
			for _, v := range r.Vnodes() {
				require.Equal(t, next, v.Arc.Lo)
				require.Equal(t, v, r.Owner(v.Arc.Lo))
				require.Equal(t, v, r.Owner(v.Arc.Hi))
				next = v.Arc.Hi + 1
			}
			require.Zero(t, next, "the last arc ends at the highest hash")
		}
	})
}

func TestAPendingSplitChangesNoRouteUntilTheRingAdvances(t *testing.T) {
	start := first(1)
	token := keyspace.HashString("orders")
	r := must(start.BeginSplit(2, token, []string{"c"}))
	target := ring.Vnode{ID: 2, Arc: keyspace.Span{Lo: token, Hi: math.MaxUint64}, Nodes: []string{"c"}}

	r = must(r.WithEpoch(r.Epoch().Next("b")))
	r = must(r.WithPlacements(map[uint32][]string{1: {"b"}}))
	r = must(r.Adopt("other", r.Epoch().NextEra("b")))
	split, ok := r.Pending()
	require.True(t, ok)
	require.Equal(t, ring.Split{Source: 1, Target: target}, split)
	require.EqualValues(t, 1, r.Route("orders").ID)

	done, aborted := must(r.CompleteSplit()), must(r.ClearPending())
	require.Equal(t, target, done.Route("orders"))
	require.Equal(t, r.Vnodes(), aborted.Vnodes())
	require.Equal(t, []bool{false, false, false, true}, []bool{start.Retired(2), r.Retired(2), done.Retired(2), aborted.Retired(2)})
	for _, after := range []ring.Topology{done, aborted} {
		_, ok := after.Pending()
		require.False(t, ok)
		_, err := after.BeginSplit(2, 1, nil)
		require.ErrorContains(t, err, "has been used")
	}
}

func TestAnAdoptionOutranksAFormerHolderThatGoesOnWriting(t *testing.T) {
	former := first(1)
	adopted := must(former.Adopt("other", former.Epoch().NextEra("b")))
	for range 1000 {
		former = must(former.WithEpoch(former.Epoch().Next("a")))
	}
	require.Equal(t, "other", ring.Merge(former, adopted).Etcd())
	require.Greater(t, adopted.Epoch().Era(), former.Epoch().Era())
}

func TestAVnodeWithNoNodesHasNoServer(t *testing.T) {
	r := must(first(2).WithPlacements(map[uint32][]string{1: nil}))
	require.Equal(t, map[uint32]string{2: "a"}, r.Servers())
	require.Equal(t, r.Vnodes()[1:], r.Placed())
}

func TestImpossibleChangesAreRefused(t *testing.T) {
	r := must(first(2).WithNodes(ring.Node{ID: "gone", State: ring.Removed}))
	fails := func(_ ring.Topology, err error) { t.Helper(); require.Error(t, err) }
	fails(r.CompleteSplit())
	fails(r.BeginSplit(3, r.Vnodes()[1].Arc.Lo, nil))
	fails(must(r.BeginSplit(3, 1, nil)).BeginSplit(4, 2, nil))
	fails(r.WithEpoch(r.Epoch()))
	fails(r.WithPlacements(map[uint32][]string{9: {"a"}}))
	fails(r.WithNodes(ring.Node{ID: "gone"}))
	fails(r.Advance(r.Vnodes()[:1]))
	fails(r.Advance(nil))
	fails(first(ring.MaxVnodes).BeginSplit(ring.MaxVnodes+1, 1, nil))
}

func TestMalformedRingsAreRefused(t *testing.T) {
	for name, damage := range map[string]func(*topologyv1.Topology){
		"no vnodes":        func(m *topologyv1.Topology) { m.Vnodes = nil },
		"a gap at 0":       func(m *topologyv1.Topology) { m.Vnodes[0].Token = 1 },
		"a repeated token": func(m *topologyv1.Topology) { m.Vnodes[1].Token = 0 },
		"a repeated id":    func(m *topologyv1.Topology) { m.Vnodes[1].Id = 1 },
		"an empty split":   func(m *topologyv1.Topology) { m.Pending = &topologyv1.Split{} },
		"unsorted nodes":   func(m *topologyv1.Topology) { m.Nodes = []*topologyv1.Node{{Id: "b"}, {Id: "a"}} },
	} {
		m := first(2).Proto()
		damage(m)
		_, err := ring.FromProto(m)
		require.ErrorContains(t, err, "invalid ring", name)
	}
}

func TestFieldsOfANewerReleaseSurviveGossip(t *testing.T) {
	newer := protowire.AppendVarint(protowire.AppendTag(first(1).Marshal(), 99, protowire.VarintType), 7)
	require.Equal(t, newer, must(ring.FromProto(must(ring.Unmarshal(newer)).Proto())).Marshal())
}
