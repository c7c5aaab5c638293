package main

import (
	"bytes"
	"fmt"
	"html"
	"io"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
)

type unit struct {
	suffix       string
	lessIsBetter bool
}

var (
	perSecond = unit{"/s", false}
	megabytes = unit{" MB/s", false}
	millis    = unit{" ms", true}
	mebibytes = unit{" MiB", true}
	count     = unit{"", true}
	percent   = unit{"% of a core", true}
)

// row is one line of the results.
type row struct {
	label string
	unit  unit
	// target is how many times better than the peer Braid aims to be, or 0.
	target float64
}

// figure is one run's value for a row.
type figure struct {
	row
	value float64
}

func (r row) rate(records int64, size int, elapsed time.Duration) figure {
	rate := float64(records) / elapsed.Seconds()
	if r.unit == megabytes {
		rate *= float64(size) / 1e6
	}
	return figure{r, rate}
}

func (r row) time(d time.Duration) figure { return figure{r, d.Seconds() * 1e3} }

// String keeps three significant digits.
func (f figure) String() string {
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.3g", f.value), 64)
	return humanize.Commaf(rounded) + f.unit.suffix
}

// table gathers figures by row and system.
type table struct {
	rows   []row
	values map[cell][]float64
}

type cell struct {
	row
	system string
}

func (t *table) add(system string, figures []figure) {
	if t.values == nil {
		t.values = map[cell][]float64{}
	}
	for _, f := range figures {
		if !slices.Contains(t.rows, f.row) {
			t.rows = append(t.rows, f.row)
		}
		t.values[cell{f.row, system}] = append(t.values[cell{f.row, system}], f.value)
	}
}

func (t *table) median(r row, system string) (figure, bool) {
	values := slices.Sorted(slices.Values(t.values[cell{r, system}]))
	if len(values) == 0 {
		return figure{}, false
	}
	return figure{r, values[len(values)/2]}, true
}

// ratio is how many times better Braid did than its peer.
func (t *table) ratio(r row) (float64, bool) {
	braid, _ := t.median(r, braidName)
	peer, compared := t.median(r, natsName)
	if r.unit.lessIsBetter {
		return peer.value / braid.value, compared
	}
	return braid.value / peer.value, compared
}

// print writes Markdown.
func (t *table) print(w io.Writer) {
	fmt.Fprintf(w, "| Workload | %s | %s | Times better | Target |\n|---|--:|--:|--:|--:|\n", braidName, natsName)
	for _, r := range t.rows {
		braid, _ := t.median(r, braidName)
		if ratio, compared := t.ratio(r); compared {
			peer, _ := t.median(r, natsName)
			verdict := map[bool]string{true: "", false: ", missed"}[ratio >= r.target]
			fmt.Fprintf(w, "| %s | %v | %v | %.3g | %.3g%s |\n", r.label, braid, peer, ratio, r.target, verdict)
		} else {
			fmt.Fprintf(w, "| %s | %v | | | |\n", r.label, braid)
		}
	}
}

// chart draws each ratio as a bar from parity, on a logarithmic scale, with a tick at its target.
func (t *table) chart() []byte {
	const left, perDoubling, line, width = 370, 48, 24, 860
	x := func(ratio float64) float64 { return left + perDoubling*math.Log2(ratio) }
	height := line * (len(t.rows) + 2)
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">`+"\n", width, height)
	fmt.Fprintf(&svg, `<rect width="100%%" height="100%%" fill="white"/><text x="%d" y="18">Times better than NATS (log scale; a tick marks the target)</text>`+"\n", left)
	for i, r := range t.rows {
		ratio, compared := t.ratio(r)
		if !compared {
			continue
		}
		y, colour := line*(i+1)+8, map[bool]string{true: "#2a7ab0", false: "#c9862b"}[ratio >= r.target]
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-perDoubling, y+13, html.EscapeString(r.label))
		fmt.Fprintf(&svg, `<rect x="%.0f" y="%d" width="%.0f" height="16" fill="%s"/>`, min(left, x(ratio)), y, math.Abs(x(ratio)-left), colour)
		fmt.Fprintf(&svg, `<rect x="%.0f" y="%d" width="2" height="20"/>`, x(r.target), y-2)
		fmt.Fprintf(&svg, `<text x="%.0f" y="%d">%.3g</text>`+"\n", max(x(ratio), x(r.target))+8, y+13, ratio)
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}
