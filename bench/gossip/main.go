// Command gossip measures Braid's membership agent beside hashicorp/memberlist: how soon every member
// knows of a death or a change, what an idle member sends, and whether message loss kills anyone.
//
// Both run unmodified on a simulated network and clock, so the figures do not depend on the machine.
package main

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// scenario is one row of the report.
type scenario struct {
	system  string
	members int
	trials  int
	lossFor time.Duration
}

func main() {
	most := flag.Int("max-members", 1000, "leave out larger clusters")
	// A simulated clock is to be had only inside a test, so the program runs itself as one.
	testing.Main(
		func(_, _ string) (bool, error) { return true, nil },
		[]testing.InternalTest{{Name: "gossip", F: func(t *testing.T) { report(t, *most) }}},
		nil, nil)
}

func report(t *testing.T, most int) {
	fmt.Println("| System | Members | Trials | Death known to all: median, worst | Change known to all: median, worst | Idle payload | Idle with HTTP/2 | Payload at 5% loss | False deaths |")
	fmt.Println("|---|---|---|---|---|---|---|---|---|")
	for _, s := range []scenario{
		{"Braid", 10, 51, 10 * time.Minute},
		{"memberlist", 10, 51, 10 * time.Minute},
		{"Braid", 100, 21, 10 * time.Minute},
		{"memberlist", 100, 21, 10 * time.Minute},
		{"Braid", 1000, 5, 2 * time.Minute},
	} {
		if s.members <= most {
			synctest.Test(t, s.run)
		}
	}
}

func (s scenario) run(t *testing.T) {
	w := newWorld(t)
	var sys system = newMemberlists(w)
	agents := newAgents(w)
	if s.system == "Braid" {
		sys = agents
	}
	defer w.end(sys)
	w.grow(sys, s.members)
	time.Sleep(settleTime)

	idle := w.rate(time.Minute)
	wire := "-"
	if sys == agents {
		wire = fmt.Sprintf("%.0f B/s", agents.wireRate())
	}
	w.losing.Store(true)
	lossy := w.rate(s.lossFor)
	w.losing.Store(false)

	var changes, deaths []time.Duration
	for range s.trials {
		changes = append(changes, w.timeChange(sys))
		deaths = append(deaths, w.timeDeath(sys))
		w.grow(sys, 1)
	}
	fmt.Printf("| %s | %d | %d | %s | %s | %.0f B/s | %s | %.0f B/s | %d in %.0f min |\n", s.system, s.members, s.trials,
		summary(deaths), summary(changes), idle, wire, lossy, w.falseDeaths.Load(), s.lossFor.Minutes())
}

func summary(times []time.Duration) string {
	slices.Sort(times)
	return fmt.Sprintf("%.2f s, %.2f s", times[len(times)/2].Seconds(), times[len(times)-1].Seconds())
}
