package cursor_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/pkg/cursor"
)

func TestAReceiptSurvivesItsTextAndNoChangeToIt(t *testing.T) {
	receipt := cursor.Receipt{Topic: 7, Generation: 300, Offsets: map[uint64]uint64{1: 5, 9: 1 << 40}}
	text := receipt.String()
	parsed, err := cursor.ParseReceipt(text)
	require.NoError(t, err)
	require.Equal(t, receipt, parsed)

	for i := range text {
		changed := []byte(text)
		changed[i] ^= 1
		for _, garbled := range []string{text[:i], string(changed)} {
			_, err := cursor.ParseReceipt(garbled)
			require.ErrorIs(t, err, cursor.ErrGarbledReceipt)
		}
	}
}

func TestReceiptsAndCursorsAreNeverTakenForEachOther(t *testing.T) {
	_, err := cursor.Parse(cursor.Receipt{Topic: 7, Generation: 1}.String())
	require.ErrorIs(t, err, cursor.ErrGarbled)
	_, err = cursor.ParseReceipt(cursor.Cursor{Topic: 7}.String())
	require.ErrorIs(t, err, cursor.ErrGarbledReceipt)
}
