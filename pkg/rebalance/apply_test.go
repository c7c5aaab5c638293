package rebalance_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/pkg/rebalance"
)

var errInjected = errors.New("injected")

// script records the calls of the executor, and fails the one named.
type script struct {
	calls []string
	fail  string
}

func (s *script) op(step rebalance.Step) rebalance.MemberOp {
	return func(_ context.Context, c rebalance.Change, node string) error {
		call := fmt.Sprint(c.Vnode, " ", step, " ", node)
		if s.calls = append(s.calls, call); call == s.fail {
			return errInjected
		}
		return nil
	}
}

func TestAPlanAddsBeforeItRemovesAndStopsAtTheFirstFailure(t *testing.T) {
	plan := []rebalance.Change{
		{Vnode: 1, Add: []string{"d", "e"}, Remove: []string{"a", "b"}},
		{Vnode: 2, Add: []string{"d"}, Remove: []string{"c"}},
	}
	all := []string{"1 add d", "1 add e", "1 remove a", "1 remove b", "2 add d", "2 remove c"}
	for i, call := range all {
		s := &script{fail: call}
		applied, err := rebalance.ApplyPlan(t.Context(), plan, s.op(rebalance.StepAdd), s.op(rebalance.StepRemove), nil)
		require.Equal(t, all[:i+1], s.calls)
		require.Equal(t, plan[:i/4], applied)
		require.ErrorIs(t, err, errInjected)
		failure, _ := errors.AsType[*rebalance.Failure](err)
		require.Equal(t, call, fmt.Sprint(failure.Vnode, " ", failure.Step, " ", failure.Node))
	}

	s := &script{}
	applied, err := rebalance.ApplyPlan(t.Context(), plan, s.op(rebalance.StepAdd), s.op(rebalance.StepRemove), func() bool { return len(s.calls) == 0 })
	require.ErrorIs(t, err, rebalance.ErrLostLeadership)
	require.Equal(t, plan[:1], applied)
	require.Equal(t, all[:4], s.calls, "a change that has begun is finished")
}

func TestEachLeaverIsPairedWithAJoiner(t *testing.T) {
	c := rebalance.Change{Add: []string{"d", "e"}, Remove: []string{"a"}}
	require.Equal(t, []string{"a", "d", ""}, []string{c.Counterpart("d"), c.Counterpart("a"), c.Counterpart("e")})
}
