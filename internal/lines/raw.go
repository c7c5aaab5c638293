package lines

import (
	"bytes"
	"fmt"

	"github.com/braid/braid/pkg/client"
	"github.com/braid/braid/pkg/record"
)

// Raw is the format in which a line is a value, byte for byte.
type Raw struct {
	// Separator, if not empty, ends the key that each line begins with.
	Separator []byte
}

// Parse implements [Format].
func (f Raw) Parse(line []byte) (client.Record, bool, error) {
	if len(f.Separator) == 0 {
		return client.Record{Value: line}, true, nil
	}
	key, value, found := bytes.Cut(line, f.Separator)
	if !found {
		return client.Record{}, false, fmt.Errorf("it has no key separator %q (a line with no key begins with the separator)", f.Separator)
	}
	return client.Record{Key: key, Value: value}, true, nil
}

// Append implements [Format].
func (f Raw) Append(dst []byte, d *client.Delivery) []byte {
	if len(f.Separator) > 0 {
		dst = append(append(dst, d.Key...), f.Separator...)
	}
	return append(append(dst, d.Value...), '\n')
}

// MaxLineBytes implements [Format].
func (f Raw) MaxLineBytes() int { return record.MaxRecordBytes + len(f.Separator) }
