package swim_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/braid/braid/pkg/swim"
)

type (
	update  = swim.Update[string]
	options = swim.Options[string]
)

func TestMain(m *testing.M) {
	// A default only: -rapid.seed on the command line is parsed later.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// updates draws claims about peers, whose attributes follow from their incarnation, and about
// "self", which may be anything: they can stem from a life that its disk does not remember.
func updates() *rapid.Generator[[]update] {
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) update {
		u := update{
			ID:          rapid.SampledFrom([]string{"self", "a", "b", "c"}).Draw(t, "id"),
			Status:      rapid.SampledFrom([]swim.Status{swim.Alive, swim.Suspect, swim.Dead}).Draw(t, "status"),
			Incarnation: rapid.Uint64Range(0, 5).Draw(t, "incarnation"),
		}
		if u.ID != "self" || rapid.Bool().Draw(t, "stale attributes") {
			u.Attributes = swim.Attributes{"rack": fmt.Sprint(u.Incarnation)}
		}
		return u
	}), 0, 12)
}

func merged(batches ...[]update) *swim.View[string] {
	v := swim.New("self", options{})
	for _, batch := range batches {
		v.Merge(batch)
	}
	return v
}

func TestMergeIsCommutative(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		batch := updates().Draw(t, "batch")
		a, b := merged(batch), merged(rapid.Permutation(batch).Draw(t, "shuffled"))
		require.Equal(t, a.Updates(), b.Updates())
		require.Equal(t, a.Digest(), b.Digest())
	})
}

func TestMergeIsAssociative(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b, c := updates().Draw(t, "a"), updates().Draw(t, "b"), updates().Draw(t, "c")
		left := merged(merged(a, b).Updates(), c)
		right := merged(a, merged(b, c).Updates())
		require.Equal(t, left.Updates(), right.Updates())
	})
}

func TestMergeIsIdempotent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		batch := updates().Draw(t, "batch")
		v := merged(batch)
		before := v.Updates()
		require.Empty(t, v.Merge(batch))
		require.Empty(t, v.Merge(before))
		require.Equal(t, before, v.Updates())
	})
}

func TestSelfRefutationIsIndependentOfOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		claims := updates().Draw(t, "claims")
		for i := range claims {
			claims[i].ID = "self"
		}
		self := merged(claims).Self()
		require.Equal(t, self, merged(rapid.Permutation(claims).Draw(t, "shuffled")).Self())
		require.Equal(t, swim.Alive, self.Status)

		peer := swim.New("peer", options{})
		peer.Merge(append(claims, self))
		require.Equal(t, self, peer.Member("self"), "the refutation must beat every claim")
	})
}

func TestHigherIncarnationThenGreaterStatusWins(t *testing.T) {
	claim := func(s swim.Status, n uint64) update { return update{ID: "a", Status: s, Incarnation: n} }
	ascending := []update{
		claim(swim.Alive, 0), claim(swim.Alive, 1), claim(swim.Suspect, 1), claim(swim.Dead, 1), claim(swim.Alive, 2),
	}
	for i, held := range ascending {
		for j, u := range ascending {
			want := swim.Effect[string]{}
			if j > i {
				want = swim.Effect[string]{Outcome: swim.Applied, Update: u, Before: held}
			}
			require.Equal(t, want, merged([]update{held}).Apply(u), "%v onto %v", u, held)
		}
	}
}

func TestNewViewHoldsPeersAsPlaceholders(t *testing.T) {
	v := swim.New("m", options{Incarnation: 7, Peers: []update{{ID: "z"}, {ID: "a", Incarnation: 3, Profile: "a:1"}, {ID: "m"}}})
	require.Equal(t, []string{"a", "m", "z"}, v.AliveMembers())
	require.Equal(t, update{ID: "m", Status: swim.Alive, Incarnation: 7}, v.Self())
	require.Equal(t, update{ID: "a", Status: swim.Alive, Profile: "a:1"}, v.Member("a"))

	require.Equal(t, swim.Applied, v.Apply(swim.New("a", options{}).Self()).Outcome, "a first boot beats a placeholder")
}

func TestUnknownMemberHasNothingAndCannotBeAccused(t *testing.T) {
	v := merged()
	require.Equal(t, swim.Ignored, v.Suspect("a").Outcome)
	require.Equal(t, swim.Ignored, v.Confirm("a").Outcome)
	require.Equal(t, swim.Unknown, v.Status("a"))
	require.Empty(t, v.Attributes("a"))
	_, known := v.Incarnation("a")
	require.False(t, known)
}

func TestSuspectAndConfirmKeepIncarnationAndAttributes(t *testing.T) {
	rack := swim.Attributes{"rack": "r1"}
	v := merged([]update{{ID: "a", Status: swim.Alive, Incarnation: 4, Attributes: rack}})
	require.Equal(t, update{ID: "a", Status: swim.Suspect, Incarnation: 4, Attributes: rack}, v.Suspect("a").Update)
	require.Equal(t, []string{"self"}, v.AliveMembers())
	require.Equal(t, update{ID: "a", Status: swim.Dead, Incarnation: 4, Attributes: rack}, v.Confirm("a").Update)
	require.Equal(t, swim.Ignored, v.Suspect("a").Outcome)
	require.Equal(t, swim.Refuted, v.Confirm("self").Outcome)
}

func TestNewAttributesWinAtPeers(t *testing.T) {
	a := swim.New("a", options{Attributes: swim.Attributes{"rack": "r1"}})
	peer := merged(a.Updates())
	peer.Confirm("a")
	peer.Apply(a.SetAttributes(swim.Attributes{"rack": "r2"}).Update)
	require.Equal(t, swim.Attributes{"rack": "r2"}, peer.Attributes("a"))
	require.Equal(t, swim.Alive, peer.Status("a"))
}

func TestMemberThatLeftRefutesNothing(t *testing.T) {
	v := merged()
	left := v.Leave().Update
	require.Equal(t, update{ID: "self", Status: swim.Dead, Incarnation: 2, Left: true}, left)
	require.Equal(t, swim.Ignored, v.Apply(left).Outcome)
}

func TestDigestFollowsTheMembersThatAreNotDead(t *testing.T) {
	notDead := func(v *swim.View[string]) []update {
		return slices.DeleteFunc(v.Updates(), func(u update) bool { return u.Status == swim.Dead })
	}
	rapid.Check(t, func(t *rapid.T) {
		v := merged(updates().Draw(t, "batch"))
		v.Forget("a")
		require.Equal(t, swim.Unknown, v.Status("a"))
		require.Equal(t, v.Digest(), merged(notDead(v)).Digest())

		before := v.Digest()
		v.SetAttributes(nil)
		require.NotEqual(t, before, v.Digest())
	})
}
