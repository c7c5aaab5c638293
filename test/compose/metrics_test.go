//go:build compose

package compose

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/test/proc"
)

func feedsMetricsPanels(t *testing.T) {
	braid := hostBraid(t)
	queries := []string{`count(up{job="braid"} == 1) == 7`, `sum(braid_rebalancer_lease_held) == 1`}
	for _, d := range dashboards(t) {
		for _, p := range d.Panels {
			for _, target := range p.Targets {
				if p.Datasource.Type == "prometheus" {
					queries = append(queries, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
				}
			}
		}
	}
	queries = append(queries, metricsOfAlerts(t)...)

	proc.Await(t, "Prometheus to have data", func() error {
		// Rates and quantiles need traffic between two scrapes.
		braid.MustPipe(strings.NewReader("tick\n"), "produce", "orders")
		braid.Must("consume", "orders", "--group", "billing", "--max", "1")
		var errs []error
		for _, query := range queries {
			errs = append(errs, hasData(query))
		}
		return errors.Join(errs...)
	})
	t.Logf("%d queries have data", len(queries))
}

// metricsOfAlerts returns the metrics that the rules read. A rule whose metric
// has been renamed stays valid, and never fires.
func metricsOfAlerts(t *testing.T) (names []string) {
	rules, err := os.ReadFile("../../deploy/compose/prometheus/alerts.yaml")
	require.NoError(t, err)
	for _, name := range regexp.MustCompile(`braid_\w+`).FindAllString(string(rules), -1) {
		if name != "braid_node_certificate_expiry_seconds" { // the stack has no TLS
			names = append(names, name)
		}
	}
	return names
}

func hasData(query string) error {
	var reply struct {
		Data struct{ Result []struct{ Value [2]any } }
	}
	if err := getJSON(prometheusURL+"/api/v1/query?query="+url.QueryEscape(query), &reply); err != nil {
		return err
	}
	for _, series := range reply.Data.Result {
		if series.Value[1] != "NaN" {
			return nil
		}
	}
	return fmt.Errorf("no data for %s", query)
}
