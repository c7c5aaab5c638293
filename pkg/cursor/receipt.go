package cursor

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"
)

// Receipt is a member's place among the records that its group has given it. Unlike a cursor
// it is good only for a commit, and only while that membership lasts.
type Receipt struct {
	Topic      uint64 // the topic's id
	Generation uint64 // the member's
	// Offsets holds, by range id, the offset after the last record to commit.
	Offsets map[uint64]uint64
}

// ErrGarbledReceipt is returned for text that Receipt.String did not make.
var ErrGarbledReceipt = errors.New("the receipt is garbled; pass one exactly as it came with a record of the group")

// String is the opaque text that clients commit.
func (p Receipt) String() string {
	body := binary.AppendUvarint(nil, p.Generation)
	for _, id := range slices.Sorted(maps.Keys(p.Offsets)) {
		body = binary.AppendUvarint(binary.AppendUvarint(body, id), p.Offsets[id])
	}
	return encode(kindReceipt, p.Topic, body)
}

// ParseReceipt reverses Receipt.String.
func ParseReceipt(text string) (Receipt, error) {
	topic, body, ok := decode(kindReceipt, text)
	var numbers []uint64
	for len(body) > 0 {
		number, n := binary.Uvarint(body)
		if n <= 0 {
			return Receipt{}, ErrGarbledReceipt
		}
		numbers, body = append(numbers, number), body[n:]
	}
	if !ok || len(numbers)%2 != 1 {
		return Receipt{}, ErrGarbledReceipt
	}
	p := Receipt{Topic: topic, Generation: numbers[0], Offsets: map[uint64]uint64{}}
	for pair := range slices.Chunk(numbers[1:], 2) {
		p.Offsets[pair[0]] = pair[1]
	}
	return p, nil
}
