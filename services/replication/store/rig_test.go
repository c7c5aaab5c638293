package store_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/store"
	"github.com/braid/braid/services/replication/store/disk"
)

// With the rig's journal, these value sizes take the journal and the direct path.
const (
	journalBytes = 32 << 10
	small        = 200
	large        = 20 << 10
)

// segment is the true sequence of a segment's batches, of which copies are prefixes.
type segment struct {
	store.Spec
	batches []record.Batch
}

const recordsPerBatch = 2

func newSegment(number uint64, valueSizes ...int) *segment {
	g := &segment{Topic: 7, Segment: number, TopicName: "orders", Base: 100, Assigned: 5}
	for i, size := range valueSizes {
		value := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{byte(number), byte(i), byte(i >> 8)}).Read(value)
		var builder record.Builder
		builder.Add(&record.Record{Value: value})
		builder.Add(&record.Record{Key: []byte("k")})
		b := builder.Finish(record.Origin{Producer: 1, Sequence: uint64(i + 1), Span: keyspace.All(), Chained: true})
		b.Stamp(g.offset(i), int64(10*(i+1)))
		g.batches = append(g.batches, b)
	}
	return g
}

// offset is where batch i begins, and position is its place in the file.
func (g *segment) offset(i int) uint64 { return g.Base + uint64(recordsPerBatch*i) }
func (g *segment) position(i int) int  { return disk.HeaderSize + len(g.bytes(0, i)) }
func (g *segment) number(offset uint64) int {
	return int(offset-g.Base) / recordsPerBatch
}
func (g *segment) end() uint64  { return g.offset(len(g.batches)) }
func (g *segment) path() string { return "store/segments/" + g.String() }

func (g *segment) bytes(from, to int) (all []byte) {
	for _, b := range g.batches[from:to] {
		all = append(all, b...)
	}
	return all
}

// fetch is a healthy peer.
func (g *segment) fetch(_ context.Context, from uint64) ([]byte, error) {
	i := g.number(from)
	return g.bytes(i, min(i+3, len(g.batches))), nil
}

// countingFS counts the files that are open.
type countingFS struct {
	vfs.FS
	open *atomic.Int64
}

type countedFile struct {
	vfs.File
	open *atomic.Int64
}

func (fs countingFS) Open(name string, _ ...vfs.OpenOption) (vfs.File, error) {
	return fs.count(fs.FS.Open(name))
}

func (fs countingFS) OpenReadWrite(name string, category vfs.DiskWriteCategory, _ ...vfs.OpenOption) (vfs.File, error) {
	return fs.count(fs.FS.OpenReadWrite(name, category))
}

func (fs countingFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return fs.count(fs.FS.Create(name, category))
}

func (fs countingFS) count(file vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	fs.open.Add(1)
	return countedFile{file, fs.open}, nil
}

func (f countedFile) Close() error {
	f.open.Add(-1)
	return f.File.Close()
}

// rig is a store on a disk that a test can fail, damage and cut the power of.
type rig struct {
	*store.Store
	t           *testing.T
	mem         *vfs.MemFS
	fault       atomic.Pointer[errorfs.InjectorFunc]
	descriptors atomic.Int64

	mu       sync.Mutex
	reported []store.ID // by OnDamage
}

func run(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t)) })
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, mem: vfs.NewCrashableMem()}
	require.NoError(t, r.open(true))
	t.Cleanup(r.stop)
	return r
}

// open starts the store, and lets it finish its work in the background.
func (r *rig) open(fresh bool) error {
	defer synctest.Wait()
	return r.launch(fresh)
}

func (r *rig) launch(fresh bool) error {
	s, err := store.Open(store.Config{
		FS: errorfs.Wrap(countingFS{r.mem, &r.descriptors}, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if fault := r.fault.Load(); fault != nil {
				return (*fault)(op)
			}
			return nil
		})),
		Dir: "store", Fresh: fresh, JournalBytes: journalBytes, QueueBytes: 2 * large, ReserveBytes: 1 << 20, OpenFiles: 4,
		OnDamage: func(spec store.Spec) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.reported = append(r.reported, spec.ID)
		},
	})
	if err == nil {
		r.Store = s
	}
	return err
}

func (r *rig) stop() {
	_ = r.Close() // it fails if the disk does
	assert.Zero(r.t, r.descriptors.Load(), "files were left open")
}

// restart is a new process on the same disk, which keeps what was not synced.
func (r *rig) restart(meanwhile ...func()) {
	r.stop()
	for _, f := range meanwhile {
		f()
	}
	require.NoError(r.t, r.open(false))
}

// cutPower restarts with only what was synced.
func (r *rig) cutPower(meanwhile ...func()) {
	survived := r.mem.CrashClone(vfs.CrashCloneCfg{})
	r.stop()
	r.mem = survived
	r.restart(meanwhile...)
}

// onSync runs f in place of the disk's consent to each sync of a file. nil heals the disk.
func (r *rig) onSync(f func(path string) error) {
	if f == nil {
		r.fault.Store(nil)
		return
	}
	r.inject(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSyncData || op.Kind == errorfs.OpFileSync {
			return f(op.Path)
		}
		return nil
	})
}

func (r *rig) inject(f errorfs.InjectorFunc) { r.fault.Store(&f) }

// stall makes syncs hang until the returned function is called.
func (r *rig) stall() (resume func()) {
	gate := make(chan struct{})
	r.onSync(func(string) error { <-gate; return nil })
	return func() { close(gate); synctest.Wait() }
}

func (r *rig) file(path string) []byte {
	data, err := r.mem.UnsafeGetFileDataBuffer(path)
	require.NoError(r.t, err)
	return data
}

func (r *rig) flip(path string, at int) { r.overwrite(path, at, []byte{r.file(path)[at] ^ 4}) }

func (r *rig) truncate(path string, size int) {
	data := r.file(path)[:size]
	require.NoError(r.t, r.mem.Remove(path))
	r.overwrite(path, 0, data)
}

func (r *rig) overwrite(path string, at int, data []byte) {
	f, err := r.mem.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	require.NoError(r.t, err)
	_, err = f.WriteAt(data, int64(at))
	require.NoError(r.t, errors.Join(err, f.Sync(), f.Close()))
}

func (r *rig) list(dir string) []string {
	names, err := r.mem.List("store/" + dir)
	require.NoError(r.t, err)
	for i, name := range names {
		names[i] = strings.Join([]string{"store", dir, name}, "/")
	}
	return names
}

// inJournal finds a batch in the journal.
func (r *rig) inJournal(b record.Batch) (path string, at int) {
	for _, path := range r.list("journal") {
		if at := bytes.Index(r.file(path), b); at >= 0 {
			return path, at
		}
	}
	r.t.Fatal("the batch is not in the journal")
	return "", 0
}

// writer records what onSync has said, and checks its order.
type writer struct {
	*store.Writer
	mu     sync.Mutex
	synced uint64
	err    error
}

func (w *writer) state() (uint64, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.synced, w.err
}

func (w *writer) acked() uint64 {
	synced, _ := w.state()
	return synced
}

func (r *rig) create(g *segment) *writer {
	w := &writer{synced: g.Base}
	var err error
	w.Writer, err = r.Create(g.Spec, func(end uint64, err error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		assert.NoError(r.t, w.err, "a report followed an error")
		assert.True(r.t, err == nil && end > w.synced || err != nil && end == w.synced, "reported %d, %v after %d", end, err, w.synced)
		w.synced, w.err = end, err
	})
	require.NoError(r.t, err)
	return w
}

// write creates a copy of the first n batches, each synced before the next is appended.
func (r *rig) write(g *segment, n int) *writer {
	w := r.create(g)
	for _, b := range g.batches[:n] {
		require.NoError(r.t, w.Append(b))
		synctest.Wait()
		require.Equal(r.t, b.End(), w.acked())
	}
	return w
}

func (r *rig) seal(g *segment) {
	r.write(g, len(g.batches))
	require.NoError(r.t, r.Seal(r.t.Context(), g.ID, g.end()))
}

func (r *rig) fence(g *segment) store.Answer {
	answer, err := r.Fence(r.t.Context(), g.Spec)
	require.NoError(r.t, err)
	return answer
}

// peer fetches from this store.
func (r *rig) peer(g *segment) func(context.Context, uint64) ([]byte, error) {
	return func(_ context.Context, from uint64) ([]byte, error) {
		return r.Read(g.ID, from, math.MaxUint64, make([]byte, 0, 30<<10))
	}
}

func (r *rig) readAll(g *segment) (all []byte, err error) {
	for from := g.Base; ; {
		data, err := r.peer(g)(r.t.Context(), from)
		if len(data) == 0 {
			return all, err
		}
		all = append(all, data...)
		from, err = record.CheckRun(data, from)
		require.NoError(r.t, err)
	}
}

// requireHolds checks that the copy is the first n batches, to a fence and to a reader.
func (r *rig) requireHolds(g *segment, n int) {
	r.t.Helper()
	answer := r.fence(g)
	require.Equal(r.t, store.Held, answer.State)
	require.Equal(r.t, g.offset(n), answer.End)
	all, err := r.readAll(g)
	require.NoError(r.t, err)
	require.True(r.t, bytes.Equal(g.bytes(0, n), all), "read %d bytes that are not the first %d batches", len(all), n)

	var ledger record.Ledger
	for _, b := range g.batches[:n] {
		ledger.Observe(b)
	}
	require.Equal(r.t, ledger.Encode(), answer.Ledger.Encode())
	require.Equal(r.t, uint64(len(all)), answer.Bytes)
	require.Equal(r.t, int64(10*n), answer.LastTime)
}
