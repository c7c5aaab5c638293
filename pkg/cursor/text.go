package cursor

import (
	"encoding/base64"
	"encoding/binary"

	"github.com/braid/braid/pkg/record"
)

// The text of a cursor or a receipt is URL-safe base64 of its kind, the topic id, a body, and
// a checksum of those. A new layout takes a new kind.
const (
	kindCursor  = 1
	kindReceipt = 2

	prefixSize = 1 + 8
	sumSize    = 4
	maxText    = 64 << 10
)

func encode(kind byte, topic uint64, body []byte) string {
	data := append(binary.LittleEndian.AppendUint64([]byte{kind}, topic), body...)
	return base64.RawURLEncoding.EncodeToString(binary.LittleEndian.AppendUint32(data, record.Checksum(data)))
}

func decode(kind byte, text string) (topic uint64, body []byte, ok bool) {
	if len(text) > maxText {
		return 0, nil, false
	}
	data, err := base64.RawURLEncoding.Strict().DecodeString(text)
	if err != nil || len(data) < prefixSize+sumSize || data[0] != kind {
		return 0, nil, false
	}
	data, sum := data[:len(data)-sumSize], data[len(data)-sumSize:]
	if binary.LittleEndian.Uint32(sum) != record.Checksum(data) {
		return 0, nil, false
	}
	return binary.LittleEndian.Uint64(data[1:]), data[prefixSize:], true
}
