package journal

import (
	"bytes"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/braid/braid/services/replication/store/disk"
)

func newDir(t testing.TB) (Dir, *vfs.MemFS) {
	fs := vfs.NewMem()
	d, err := disk.Open(fs, noop.Meter{}, "store", "journal")
	require.NoError(t, err)
	return Dir{Disk: d, Path: "store/journal", FileBytes: 4 << 10}, fs
}

// write makes a file of one commit for each text, and marks all but the last.
func write(t testing.TB, d Dir, number uint64, texts ...string) (size int) {
	w, err := d.Begin(number, number)
	require.NoError(t, err)
	defer w.Close()
	for i, text := range texts {
		require.NoError(t, w.Mark())
		w.Add(1, uint64(i), 50, len(text), func(p []byte) { copy(p, text) })
		size += w.Staged()
		require.NoError(t, w.Commit())
	}
	return size
}

func replay(t *testing.T, d Dir, number uint64) (entries []Entry, ending Ending) {
	ending, err := d.Replay(number, func(e Entry) { entries = append(entries, e) })
	require.NoError(t, err)
	return entries, ending
}

func TestReusedFileShowsNothingOfItsPast(t *testing.T) {
	d, fs := newDir(t)
	write(t, d, 0, "old", "old", "old")
	write(t, d, 1, "new", "too")
	entries, ending := replay(t, d, 1)
	assert.Equal(t, Clean, ending)
	assert.Equal(t, []Entry{
		{Topic: 1, Segment: 0, At: 50, Size: 3, Data: []byte("new"), Synced: true},
		{Topic: 1, Segment: 1, At: 50, Size: 3, Data: []byte("too")},
	}, entries)
	file, err := fs.UnsafeGetFileDataBuffer(d.path(1))
	require.NoError(t, err)
	assert.Contains(t, string(file), "old", "the file was reused")
}

func TestNoFlippedBitLosesAnEntryUnnoticed(t *testing.T) {
	d, fs := newDir(t)
	size := write(t, d, 0, "marked", "not marked")
	want, _ := replay(t, d, 0)
	file, err := fs.UnsafeGetFileDataBuffer(d.path(0))
	require.NoError(t, err)
	for bit := range 8 * (disk.HeaderSize + size) {
		file[bit/8] ^= 1 << (bit % 8)
		entries, ending := replay(t, d, 0)
		file[bit/8] ^= 1 << (bit % 8)

		require.Equal(t, []Ending{Damaged, Torn, Clean}[len(entries)], ending, "bit %d", bit)
		for i, e := range entries {
			if e.Data == nil {
				e.Data = want[i].Data
			}
			require.Equal(t, want[i], e, "bit %d", bit)
		}
	}
}

func FuzzDecode(f *testing.F) {
	d, fs := newDir(f)
	size := write(f, d, 0, "first", "second")
	file, err := fs.UnsafeGetFileDataBuffer(d.path(0))
	require.NoError(f, err)
	header, err := disk.ReadHeader(bytes.NewReader(file), disk.Journal)
	require.NoError(f, err)
	for _, cut := range []int{0, 10, headerSize + 2, size - 1, size, size + 100} {
		f.Add(file[disk.HeaderSize:][:cut], header.Tag, header.Mark)
	}
	f.Fuzz(func(t *testing.T, body []byte, salt uint64, mark int64) {
		var at int64
		ending, err := decode(bytes.NewReader(body), disk.Header{Tag: salt, Mark: mark}, func(e Entry) {
			require.Equal(t, at < mark, e.Synced)
			if at += int64(headerSize + e.Size); e.Data != nil {
				require.Equal(t, body[at-int64(e.Size):at], e.Data)
			}
		})
		require.NoError(t, err)
		require.Equal(t, at < mark, ending == Damaged)
	})
}
