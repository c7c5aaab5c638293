// Package assign decides which member of a group reads which range. It evens out their numbers
// with the fewest moves. It is pure: no clock, goroutine or I/O.
package assign

import "slices"

// Range is one that the group may read now.
type Range struct {
	ID uint64
	// Member holds it, or is 0 if nobody does.
	Member uint64
	// Revoked is true if it is on its way back from Member.
	Revoked bool
}

// Plan is the next step. A range that must move is only revoked: once its member has committed
// and released it, a later plan grants it.
type Plan struct {
	// Grant gives the member for each free range.
	Grant  map[uint64]uint64
	Revoke []uint64
}

// Empty reports whether the plan changes nothing.
func (p Plan) Empty() bool { return len(p.Grant)+len(p.Revoke) == 0 }

// Balance plans for members. It leaves alone the ranges of any other holder.
func Balance(members []uint64, ranges []Range) Plan {
	if len(members) == 0 {
		return Plan{}
	}
	var (
		plan  = Plan{Grant: map[uint64]uint64{}}
		index = make(map[uint64]int, len(members))
		kept  = make([][]uint64, len(members))
		loads = make([]int, len(members)) // counting the ranges that are on their way
		free  []uint64
		loose int
	)
	for i, member := range members {
		index[member] = i
	}
	for _, r := range ranges {
		switch i, known := index[r.Member]; {
		case r.Member == 0:
			free = append(free, r.ID)
		case r.Revoked:
			loose++
		case known:
			kept[i] = append(kept[i], r.ID)
			loads[i]++
		}
	}
	lighten := func() int {
		i := slices.Index(loads, slices.Min(loads))
		loads[i]++
		return i
	}
	for _, id := range free {
		plan.Grant[id] = members[lighten()]
	}
	for range loose {
		lighten()
	}
	for slices.Max(loads)-slices.Min(loads) > 1 {
		i := slices.Index(loads, slices.Max(loads))
		plan.Revoke, kept[i] = append(plan.Revoke, kept[i][0]), kept[i][1:]
		loads[i]--
		lighten()
	}
	return plan
}
