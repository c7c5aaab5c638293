package plain

import (
	"bytes"
	"context"
	"encoding/base64"
	"io"
	"strconv"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

// JSONCodec writes the responses of Fetch and Subscribe with [AppendJSON], and leaves the rest to its Codec.
type JSONCodec struct{ connect.Codec }

// MarshalWrite implements [connect.Codec].
func (c JSONCodec) MarshalWrite(ctx context.Context, dst io.Writer, message any) error {
	page, ok := message.(interface {
		GetRecords() []*logv1.Record
		GetCursor() string
	})
	if !ok || len(page.GetRecords()) == 0 {
		return c.Codec.MarshalWrite(ctx, dst, message)
	}
	var piece []byte
	before := `{"records":[`
	for _, m := range page.GetRecords() {
		piece, before = AppendJSON(append(piece[:0], before...), m), ","
		if _, err := dst.Write(piece); err != nil {
			return err
		}
	}
	_, err := dst.Write(append(appendString(append(piece[:0], `],"cursor":`...), page.GetCursor()), '}'))
	return err
}

// AppendJSON appends a message that [Encode] has made, in protobuf's JSON mapping.
// It does so by hand, since protojson is several times slower and varies its spaces on purpose.
func AppendJSON(dst []byte, m *logv1.Record) []byte {
	dst = appendField(append(dst, '{'), "key", m.GetKey(), m.KeyText)
	dst = appendField(dst, "value", m.GetValue(), m.ValueText)
	if len(m.GetHeaders()) > 0 {
		dst = append(dst, `"headers":[`...)
		for _, h := range m.GetHeaders() {
			dst = append(appendString(append(dst, `{"name":`...), h.GetName()), ',')
			dst = endWith(appendField(dst, "value", h.GetValue(), h.ValueText), "},")
		}
		dst = endWith(dst, "],")
	}
	dst = appendTime(append(dst, `"timestamp":"`...), m.GetTimestamp())
	dst = strconv.AppendUint(append(dst, `","range":"`...), m.GetRange(), 10)
	dst = strconv.AppendUint(append(dst, `","offset":"`...), m.GetOffset(), 10)
	dst = appendTime(append(dst, `","appendTime":"`...), m.GetAppendTime())
	return append(dst, `"}`...)
}

// endWith puts text in place of the comma that dst ends in.
func endWith(dst []byte, text string) []byte { return append(dst[:len(dst)-1], text...) }

// appendField appends whichever of a field's two forms is set, and then a comma.
func appendField(dst []byte, name string, data []byte, text *string) []byte {
	switch {
	case text != nil:
		return append(appendString(append(append(append(dst, '"'), name...), `Text":`...), *text), ',')
	case len(data) > 0:
		return append(base64.StdEncoding.AppendEncode(append(append(append(dst, '"'), name...), `":"`...), data), `",`...)
	}
	return dst
}

func appendTime(dst []byte, t *timestamppb.Timestamp) []byte {
	return t.AsTime().AppendFormat(dst, time.RFC3339Nano)
}

// appendString quotes text, which is UTF-8.
func appendString(dst []byte, text string) []byte {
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
