package coordinator

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/fault"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

func TestASiteAvoidsUnfitNodesAndAShunnedPrimary(t *testing.T) {
	s := newScene("abcde")
	s.kill("a")
	s.drain("b")
	s.shunned = "cd"
	for rangeID := range uint64(20) {
		site, err := s.placer().place(topicOf(), rangeID)
		require.NoError(t, err)
		require.ElementsMatch(t, []string{"c", "d", "e"}, site.nodes)
		require.Equal(t, "e", site.nodes[0])
		require.Equal(t, "boot of e", site.boot)
		require.True(t, site.ideal)
	}
}

func TestASiteTakesALeavingNodeBeforeOneThatIsDown(t *testing.T) {
	s := newScene("abcd")
	s.kill("a")
	s.drain("b")
	site, err := s.placer().place(topicOf(), 1)
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"b", "c", "d"}, site.nodes)
	require.False(t, site.ideal)
}

func TestASiteMayIncludeANodeThatIsDownButNeedsAMajority(t *testing.T) {
	s := newScene("abc")
	s.kill("a")
	site, err := s.placer().place(topicOf(), 1)
	require.NoError(t, err)
	require.Equal(t, "a", site.nodes[2])

	s.pulses["b"].Trouble = "the disk is full"
	_, err = s.placer().place(topicOf(), 1)
	require.Equal(t, logv1.Reason_REASON_TOO_FEW_NODES, fault.Reason(err))
	require.ErrorContains(t, err, "a is down")
	require.ErrorContains(t, err, "b: the disk is full")
}
