package lines

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/braid/braid/internal/plain"
	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/record"
)

// JSON is the format in which a line is the plain API's Record. It keeps all of a record.
type JSON struct{}

// protojsonPlace is how protojson begins an error, with a line number that is always 1.
var protojsonPlace = regexp.MustCompile(`^proto:.(?:syntax error )?(?:\(line 1:\d+\): )?`)

// Parse implements [Format]. It skips blank lines and byte-order marks.
func (JSON) Parse(line []byte) (client.Record, bool, error) {
	line = bytes.TrimPrefix(line, []byte("\ufeff"))
	if len(bytes.TrimSpace(line)) == 0 {
		return client.Record{}, false, nil
	}
	var m logv1.Record
	if err := protojson.Unmarshal(line, &m); err != nil {
		cause := protojsonPlace.ReplaceAllString(err.Error(), "")
		return client.Record{}, false, fmt.Errorf("%.200s (%s)", cause, remedy(cause))
	}
	r, err := plain.Decode(&m)
	return r, err == nil, err
}

// remedy says how to mend a line that protojson has refused.
func remedy(cause string) string {
	switch {
	case strings.HasPrefix(cause, "invalid google.protobuf.Timestamp"):
		return "write a time in RFC 3339, with a T and a zone: 2026-01-31T09:00:00Z or 2026-01-31T10:00:00+01:00"
	case strings.HasPrefix(cause, "invalid value for bytes field"):
		return "key and value are base64; put text in keyText and valueText"
	case cause == "unexpected token [":
		return "a line holds one record, and not an array; `jq -c '.[]'` converts one"
	case cause == "unexpected EOF":
		return "the line ends inside a record; if that goes on in the next line, `jq -c .` joins them"
	case cause == "unexpected token {":
		return "a line holds one record, and ends with a line feed"
	}
	return `each line must be UTF-8 and like {"keyText": "k", "valueText": "v"}; to store lines as they are, use --format lines`
}

// Append implements [Format]. It writes by hand, since protojson is slow and varies
// its spaces on purpose.
func (JSON) Append(dst []byte, d *client.Delivery) []byte {
	dst = append(dst, '{')
	if len(d.Key) > 0 {
		dst = append(appendField(dst, "key", d.Key), ',')
	}
	dst = appendField(dst, "value", d.Value)
	for i, h := range d.Headers {
		if i == 0 {
			dst = append(dst, `,"headers":[`...)
		} else {
			dst = append(dst, ',')
		}
		dst = append(appendString(append(dst, `{"name":`...), h.Name), ',')
		if dst = append(appendField(dst, "value", h.Value), '}'); i == len(d.Headers)-1 {
			dst = append(dst, ']')
		}
	}
	dst = d.Timestamp.UTC().AppendFormat(append(dst, `,"timestamp":"`...), time.RFC3339Nano)
	dst = strconv.AppendUint(append(dst, `","range":"`...), d.Range, 10)
	dst = strconv.AppendUint(append(dst, `","offset":"`...), d.Offset, 10)
	dst = d.AppendTime.UTC().AppendFormat(append(dst, `","appendTime":"`...), time.RFC3339Nano)
	return append(dst, "\"}\n"...)
}

// MaxLineBytes implements [Format]. An escape takes up to six bytes for one.
func (JSON) MaxLineBytes() int { return 6*record.MaxRecordBytes + 1<<20 }

func appendField(dst []byte, name string, data []byte) []byte {
	dst = append(append(dst, '"'), name...)
	if utf8.Valid(data) {
		return appendString(append(dst, `Text":`...), data)
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, `":"`...), data), '"')
}

// appendString quotes text, which is UTF-8.
func appendString[T string | []byte](dst []byte, text T) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	start := 0
	for i := range len(text) {
		c := text[i]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		dst, start = append(append(dst, text[start:i]...), '\\'), i+1
		if short := bytes.IndexByte([]byte("\"\\\n\r\t"), c); short >= 0 {
			dst = append(dst, `"\nrt`[short])
		} else {
			dst = append(dst, 'u', '0', '0', hex[c>>4], hex[c&0xf])
		}
	}
	return append(append(dst, text[start:]...), '"')
}
