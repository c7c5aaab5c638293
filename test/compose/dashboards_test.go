package compose

import (
	"encoding/json"
	"image"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

const grafanaDir = "../../deploy/compose/grafana"

// gridColumns is the width of every Grafana dashboard.
const gridColumns = 24

type dashboard struct {
	UID        string
	Panels     []panel
	Templating struct {
		List []struct{ Name, Query string }
	}
}

type panel struct {
	ID         int
	Title      string
	Datasource struct{ Type, UID string }
	GridPos    struct{ X, Y, W, H int }
	Targets    []target
}

// target is a query: Expr for Prometheus, and the rest for Jaeger.
type target struct {
	Expr               string
	Service, Operation string
}

func dashboards(t *testing.T) []dashboard {
	t.Helper()
	paths, err := filepath.Glob(grafanaDir + "/dashboards/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	all := make([]dashboard, len(paths))
	for i, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(data, &all[i]), path)
	}
	return all
}

func TestPanelsQueryAProvisionedDataSource(t *testing.T) {
	provisioned, err := os.ReadFile(grafanaDir + "/provisioning/datasources/braid.yaml")
	require.NoError(t, err)
	for _, d := range dashboards(t) {
		for _, p := range d.Panels {
			require.NotEmpty(t, p.Targets, p.Title)
			require.Regexp(t, `uid: `+p.Datasource.UID+`\s+type: `+p.Datasource.Type+`\n`, string(provisioned), p.Title)
		}
	}
}

func TestPanelsFitTheGridWithoutOverlap(t *testing.T) {
	area := func(p panel) image.Rectangle {
		return image.Rect(0, 0, p.GridPos.W, p.GridPos.H).Add(image.Pt(p.GridPos.X, p.GridPos.Y))
	}
	for _, d := range dashboards(t) {
		for i, p := range d.Panels {
			require.False(t, area(p).Empty(), p.Title)
			require.LessOrEqual(t, area(p).Max.X, gridColumns, p.Title)
			for _, earlier := range d.Panels[:i] {
				require.NotEqual(t, earlier.ID, p.ID, "%s: %q and %q share an id", d.UID, earlier.Title, p.Title)
				require.False(t, area(p).Overlaps(area(earlier)), "%s: %q covers %q", d.UID, p.Title, earlier.Title)
			}
		}
	}
}
