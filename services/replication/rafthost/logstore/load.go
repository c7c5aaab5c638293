package logstore

import (
	"encoding/binary"
	"errors"
	"fmt"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
)

// Contents is all that a store held when it was opened.
type Contents struct {
	// Round is the number of rounds that it had synced.
	Round  uint64
	Marks  map[string]*replicationv1.RaftMark
	Vnodes map[uint32]*Vnode
}

// Vnode is a replica's stored state. A deleted replica has only its Record.
type Vnode struct {
	Record    *replicationv1.ReplicaRecord
	HardState *raftpb.HardState
	Snapshot  *replicationv1.VnodeSnapshot
	// Entries follow the snapshot with no gap.
	Entries []*raftpb.Entry

	chunks []byte
}

func (s *Store) load() (*Contents, error) {
	iter, err := s.db.NewIter(nil)
	if err != nil {
		return nil, err
	}
	contents := &Contents{Marks: map[string]*replicationv1.RaftMark{}, Vnodes: map[uint32]*Vnode{}}
	for iter.First(); iter.Valid() && err == nil; iter.Next() {
		var value []byte
		if value, err = iter.ValueAndErr(); err == nil {
			err = s.loadKey(contents, iter.Key(), value)
		}
	}
	if err := errors.Join(err, iter.Close()); err != nil {
		return nil, err
	}
	for id, vnode := range contents.Vnodes {
		if err := vnode.assemble(); err != nil {
			return nil, fmt.Errorf("vnode %d: %w", id, err)
		}
	}
	return contents, nil
}

func (s *Store) loadKey(contents *Contents, key, value []byte) (err error) {
	switch {
	case len(key) == 1 && key[0] == headerKey:
		s.header, err = decode[replicationv1.RaftStoreHeader](value)
	case len(key) > 1 && key[0] == markPrefix:
		contents.Marks[string(key[1:])], err = decode[replicationv1.RaftMark](value)
	case len(key) > 5 && key[0] == vnodePrefix:
		id := binary.BigEndian.Uint32(key[1:])
		if contents.Vnodes[id] == nil {
			contents.Vnodes[id] = &Vnode{}
		}
		err = contents.Vnodes[id].loadPart(key[5], value)
	default:
		err = fmt.Errorf("unknown key %x", key)
	}
	return err
}

func (v *Vnode) loadPart(part byte, value []byte) (err error) {
	switch part {
	case entryPart:
		var entry *raftpb.Entry
		entry, err = decode[raftpb.Entry](value)
		v.Entries = append(v.Entries, entry)
	case hardStatePart:
		v.HardState, err = decode[raftpb.HardState](value)
	case recordPart:
		v.Record, err = decode[replicationv1.ReplicaRecord](value)
	case snapshotPart:
		v.chunks = append(v.chunks, value...)
	default:
		err = fmt.Errorf("unknown part %q", part)
	}
	return err
}

// assemble decodes the snapshot, and checks what raft would otherwise panic over.
func (v *Vnode) assemble() (err error) {
	if v.Record.GetTombstone() != nil {
		return nil
	}
	if v.Record == nil || v.HardState == nil || v.chunks == nil {
		return errors.New("its record, hard state or snapshot is missing")
	}
	if v.Snapshot, err = decode[replicationv1.VnodeSnapshot](v.chunks); err != nil {
		return err
	}
	v.chunks = nil
	last := v.Snapshot.Index
	for _, entry := range v.Entries {
		if last++; entry.GetIndex() != last {
			return fmt.Errorf("entry %d is missing", last)
		}
	}
	if commit := v.HardState.GetCommit(); commit < v.Snapshot.Index || commit > last {
		return fmt.Errorf("commit index %d lies outside its log, %d to %d", commit, v.Snapshot.Index, last)
	}
	return nil
}

func decode[T any, P interface {
	*T
	proto.Message
}](value []byte) (P, error) {
	m := P(new(T))
	return m, proto.Unmarshal(value, m)
}
