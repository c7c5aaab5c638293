// Package render lays out the results of commands: as tables and sentences for people, or as JSON.
// It calls no cluster, and never lets text that came from one drive the terminal.
package render

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// Table aligns consecutive rows in columns.
type Table struct{ w *tabwriter.Writer }

// Write lets text fill a table, and writes that to w.
func Write(w io.Writer, text func(*Table)) error {
	// The buffer keeps the first write error for Flush.
	buffer := bufio.NewWriter(w)
	t := &Table{tabwriter.NewWriter(buffer, 0, 0, 2, ' ', 0)}
	text(t)
	t.w.Flush()
	return buffer.Flush()
}

// Row writes one row. A cell with control characters is quoted, so that names
// and attributes can neither break the table nor drive the terminal.
func (t *Table) Row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = fmt.Sprint(cell)
		if strings.ContainsFunc(texts[i], unicode.IsControl) {
			texts[i] = strconv.Quote(texts[i])
		}
	}
	fmt.Fprintln(t.w, strings.Join(texts, "\t"))
}

// Line writes a line of prose, which also ends the rows above it.
func (t *Table) Line(format string, args ...any) { fmt.Fprintf(t.w, format+"\n", args...) }

// JSON writes messages as the API does, but with their zero fields.
func JSON(w io.Writer, value any) error {
	if message, ok := value.(proto.Message); ok {
		data, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(message)
		if err != nil {
			return err
		}
		value = json.RawMessage(data)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
