// Package rebalance plans how replicated groups move between nodes, and carries a plan out through
// callbacks, adding before it removes.
//
// It has no clock, goroutine or I/O of its own, and keeps nothing between calls: a plan is always
// made afresh from the groups' live membership, which is what lets an interrupted one resume.
package rebalance

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// ErrLostLeadership stops a plan between two changes.
var ErrLostLeadership = errors.New("the lease was lost")

// Change moves the replicas of one vnode. Add[i] takes the place of Remove[i], where both exist.
type Change struct {
	Vnode  uint32
	Add    []string
	Remove []string
	// Reason is for an operator.
	Reason string
	// Repair is set when the present replicas break the policy or are on a node that is leaving,
	// and unset when the change only evens the load.
	Repair bool
}

// Counterpart returns the node that replaces the given one or that it replaces, or "" if the
// group grows or shrinks by it.
func (c Change) Counterpart(node string) string {
	for i := range min(len(c.Add), len(c.Remove)) {
		switch node {
		case c.Add[i]:
			return c.Remove[i]
		case c.Remove[i]:
			return c.Add[i]
		}
	}
	return ""
}

// MemberOp adds a node to the change's group, or removes one. It must succeed when that is
// already so, because a plan that was cut short is run again.
type MemberOp func(ctx context.Context, change Change, node string) error

// Step says which MemberOp failed.
type Step string

// The steps of a change, in order.
const (
	StepAdd    Step = "add"
	StepRemove Step = "remove"
)

// Failure is the error of a MemberOp, and where it arose.
type Failure struct {
	Step  Step
	Vnode uint32
	Node  string
	Err   error
}

func (f *Failure) Error() string {
	return fmt.Sprintf("vnode %d: %s node %s: %v", f.Vnode, f.Step, f.Node, f.Err)
}

// Unwrap returns the MemberOp's error.
func (f *Failure) Unwrap() error { return f.Err }

// ApplyChange makes every addition and only then the removals, so the group never has fewer
// replicas than it began or will end with. It stops at the first error, which is a *Failure.
func ApplyChange(ctx context.Context, change Change, add, remove MemberOp) error {
	for _, node := range change.Add {
		if err := add(ctx, change, node); err != nil {
			return &Failure{StepAdd, change.Vnode, node, err}
		}
	}
	for _, node := range change.Remove {
		if err := remove(ctx, change, node); err != nil {
			return &Failure{StepRemove, change.Vnode, node, err}
		}
	}
	return nil
}

// ApplyPlan makes the changes in order and returns those that it completed. It stops at the first
// *Failure, and with ErrLostLeadership when leader, asked before each change, says no. A nil
// leader always leads.
func ApplyPlan(ctx context.Context, plan []Change, add, remove MemberOp, leader func() bool) ([]Change, error) {
	for i, change := range plan {
		if leader != nil && !leader() {
			return slices.Clip(plan[:i]), ErrLostLeadership
		}
		if err := ApplyChange(ctx, change, add, remove); err != nil {
			return slices.Clip(plan[:i]), err
		}
	}
	return plan, nil
}
