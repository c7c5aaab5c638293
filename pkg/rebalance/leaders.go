package rebalance

import "github.com/braid/braid/pkg/ring"

// Transfer hands the leadership of a vnode to another of its voters.
type Transfer struct {
	Vnode    uint32
	From, To string
}

// spread hands leaderships on until no leader has a fellow voter that leads two groups fewer.
// Each step lowers the sum of the squared counts, so it ends.
func spread(groups []Group, nodes map[string]Node) []Transfer {
	led := map[string]int{}
	leaders := make([]string, len(groups))
	for i, g := range groups {
		leaders[i] = g.Leader
		led[g.Leader]++
	}
	for moved := true; moved; {
		moved = false
		for i, g := range groups {
			from, to := leaders[i], leaders[i]
			for _, id := range g.Voters {
				if n := nodes[id]; n.Up && n.State == ring.Active && led[id] < led[to] {
					to = id
				}
			}
			if from != "" && led[from]-led[to] >= 2 {
				leaders[i], moved = to, true
				led[from]--
				led[to]++
			}
		}
	}
	var transfers []Transfer
	for i, g := range groups {
		if leaders[i] != g.Leader {
			transfers = append(transfers, Transfer{g.Vnode, g.Leader, leaders[i]})
		}
	}
	return transfers
}
