package render_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/render"
)

func TestCellsAreAlignedAndCanNeitherBreakTheTableNorDriveTheTerminal(t *testing.T) {
	var out strings.Builder
	require.NoError(t, render.Write(&out, func(table *render.Table) {
		table.Row("NAME", "RANGES")
		table.Row("a\tb\n\x1b[2J", 1)
		table.Row("orders", 64)
	}))
	require.Equal(t, `NAME             RANGES
"a\tb\n\x1b[2J"  1
orders           64
`, out.String())
}
