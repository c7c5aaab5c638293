//go:build compose

package compose

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/test/proc"
)

func TestAlertsFireWhenTheyShould(t *testing.T) {
	run(t, "promtool", "check", "config", "deploy/compose/prometheus/prometheus.yaml")
	run(t, "promtool", "test", "rules", "test/compose/testdata/alerts.yaml")
}

// The steps share one stack, and each builds on what those before it have done.
func TestStack(t *testing.T) {
	startStack(t)
	step := func(name string, run func(*testing.T)) {
		if !t.Run(name, run) {
			t.FailNow()
		}
	}
	step("is closed to other machines and runs Braid without root", isConfined)
	step("serves clients on the host at once", servesTheHost)
	step("loses nothing when containers are killed", survivesKills)
	step("has data for every metrics panel", feedsMetricsPanels)
	if !strings.Contains(os.Getenv("WITHOUT"), "jaeger") {
		step("traces a produce across three nodes", tracesAProduce)
		step("traces failovers, splits and moves across services", tracesChanges)
		step("has data for every trace panel", feedsTracePanels)
		step("makes no traces of its background chatter", tracesNoChatter)
	}
	step("keeps its data through down and up", keepsDataWhileDown)
}

func isConfined(t *testing.T) {
	var stack struct {
		Services map[string]struct {
			Ports []struct {
				HostIP string `json:"host_ip"`
			}
			Healthcheck struct{ Test []string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(compose(t, "config", "--format", "json")), &stack))
	require.Contains(t, stack.Services, "grafana")
	for name, service := range stack.Services {
		require.NotEmpty(t, service.Healthcheck.Test, name)
		for _, port := range service.Ports {
			require.Equal(t, "127.0.0.1", port.HostIP, name)
		}
	}
	require.Regexp(t, `(?m)^\s*\d+\s+65532\s+braid`, run(t, "docker", "top", project+"-replication-1-1", "-o", "pid,uid,comm"))
}

func servesTheHost(t *testing.T) {
	braid := hostBraid(t)
	braid.Must("topic", "create", "orders")
	braid.MustPipe(strings.NewReader(lines(0, 100)), "produce", "orders")
	require.Equal(t, lines(0, 100), braid.Must("consume", "orders"))
	require.Equal(t, lines(0, 10), braid.Must("consume", "orders", "--group", "billing", "--max", "10"))

	// From another container the published ports are out of reach, and the seed carries the records.
	require.Equal(t, lines(0, 100),
		run(t, "docker", "run", "--rm", "--network", project+"_default", "braid:local", "consume", "orders", "--addr", "membership:7400"))
}

// survivesKills kills each replication node in turn under one producer, so that
// whichever was the primary goes too.
func survivesKills(t *testing.T) {
	const perStep = 2000
	braid := hostBraid(t)
	braid.Must("topic", "create", "ledger")

	var stderr strings.Builder
	producer := braid.Command("produce", "ledger")
	producer.Stderr = &stderr
	input, err := producer.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, producer.Start())
	sent := 0
	send := func() {
		_, err := io.WriteString(input, lines(sent, sent+perStep))
		require.NoError(t, err)
		sent += perStep
	}
	awaitStored := func() {
		proc.Await(t, "every record to be readable", func() error {
			got := braid.Run("consume", "ledger")
			if got.Stdout != lines(0, sent) {
				return fmt.Errorf("read %d lines of %d: %s", strings.Count(got.Stdout, "\n"), sent, got.Stderr)
			}
			return nil
		})
	}

	for _, node := range []string{"replication-1", "replication-2", "replication-3"} {
		send()
		compose(t, "kill", node)
		send()
		awaitStored()
		require.NotZero(t, braid.Run("cluster", "status").Code, "healthy without %s", node)
		compose(t, "start", node)
		braid.Must("cluster", "status", "--wait", proc.Patience.String())
	}
	require.NoError(t, input.Close())
	require.NoError(t, producer.Wait(), &stderr)
	awaitStored()
	braid.Must("cluster", "verify")
}

func keepsDataWhileDown(t *testing.T) {
	braid := hostBraid(t)
	before := braid.Must("consume", "ledger")
	require.NotEmpty(t, before)
	run(t, "make", "compose-down")
	run(t, "make", "compose-up")
	require.Equal(t, before, braid.Must("consume", "ledger"))
}

func lines(from, to int) string {
	var text strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintf(&text, "record %d\n", i)
	}
	return text.String()
}
