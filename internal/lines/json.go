package lines

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"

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

// Append implements [Format].
func (JSON) Append(dst []byte, d *client.Delivery) []byte {
	return append(plain.AppendJSON(dst, plain.Encode([]client.Delivery{*d}, true)[0]), '\n')
}

// MaxLineBytes implements [Format]. An escape takes up to six bytes for one.
func (JSON) MaxLineBytes() int { return 6*record.MaxRecordBytes + 1<<20 }
