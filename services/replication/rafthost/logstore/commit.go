package logstore

import (
	"cmp"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
)

// Round is the writes of any number of vnodes, which take effect in order, and all or not at all.
type Round struct {
	Writes []Write
	// Marks are the peers' marks that have changed, by node id.
	Marks map[string]*replicationv1.RaftMark
	// Sync makes this round and all before it durable.
	Sync bool
}

// Write changes one vnode's state. Its fields are optional, and take effect in this order.
type Write struct {
	Vnode uint32
	// Erase deletes all that is stored for the vnode.
	Erase  bool
	Record *replicationv1.ReplicaRecord
	// Snapshot replaces the former one and the entries that it covers.
	Snapshot *replicationv1.VnodeSnapshot
	// TruncateFrom, unless zero, deletes the entries from that index on.
	TruncateFrom uint64
	Entries      []*raftpb.Entry
	HardState    *raftpb.HardState
}

// Commit stores a round, and returns how many rounds the store has synced in its life.
func (s *Store) Commit(round *Round) (uint64, error) {
	if err := s.fuse.err(); err != nil {
		return 0, err
	}
	b := &batch{Batch: s.db.NewBatch()}
	defer b.Close()
	for _, w := range round.Writes {
		b.write(w)
	}
	for node, mark := range round.Marks {
		b.put(append([]byte{markPrefix}, node...), mark)
	}
	if round.Sync {
		s.header.Round++
		b.put([]byte{headerKey}, s.header)
	}
	if b.err == nil {
		b.err = b.Commit(&pebble.WriteOptions{Sync: round.Sync})
	}
	if b.err != nil {
		s.fuse.blow(b.err)
	} else if round.Sync {
		s.floor.raise(s.header.Round)
	}
	return s.header.Round, s.fuse.err()
}

// batch remembers the first error in filling it.
type batch struct {
	*pebble.Batch
	encoded []byte
	err     error
}

func (b *batch) write(w Write) {
	if w.Erase {
		b.erase(partKey(w.Vnode, 0), partKey(w.Vnode, math.MaxUint8))
	}
	if w.Record != nil {
		b.put(partKey(w.Vnode, recordPart), w.Record)
	}
	if w.Snapshot != nil {
		b.erase(partKey(w.Vnode, entryPart), itemKey(w.Vnode, entryPart, w.Snapshot.Index+1))
		b.erase(partKey(w.Vnode, snapshotPart), partKey(w.Vnode, snapshotPart+1))
		var n uint64
		for chunk := range slices.Chunk(b.encode(w.Snapshot), chunkBytes) {
			b.check(b.Set(itemKey(w.Vnode, snapshotPart, n), chunk, nil))
			n++
		}
	}
	if w.TruncateFrom != 0 {
		b.erase(itemKey(w.Vnode, entryPart, w.TruncateFrom), partKey(w.Vnode, entryPart+1))
	}
	for _, entry := range w.Entries {
		b.put(itemKey(w.Vnode, entryPart, entry.GetIndex()), entry)
	}
	if w.HardState != nil {
		b.put(partKey(w.Vnode, hardStatePart), w.HardState)
	}
}

// encode returns bytes that are valid until its next call.
func (b *batch) encode(m proto.Message) []byte {
	var err error
	b.encoded, err = proto.MarshalOptions{}.MarshalAppend(b.encoded[:0], m)
	b.check(err)
	return b.encoded
}

func (b *batch) put(key []byte, m proto.Message) { b.check(b.Set(key, b.encode(m), nil)) }
func (b *batch) erase(from, before []byte)       { b.check(b.DeleteRange(from, before, nil)) }
func (b *batch) check(err error)                 { b.err = cmp.Or(b.err, err) }
