// Package resume decides whether a raft replica may start afresh on this node. One that ever ran
// here must not: it would have forgotten its votes and its log, and two such replicas can elect a
// leader that erases what the third still holds. The package is pure.
package resume

import (
	"errors"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
)

// AnyReplica asks about a vnode as a whole.
const AnyReplica uint64 = 0

// ErrDeleted says that the replica ran here once and cannot come back.
var ErrDeleted = errors.New("this node's replica of the vnode has been deleted")

// Registered reports whether the replica was ever started on the node that keeps record, which is
// nil for a vnode that it never held. Ids only rise, so the last one answers for all before it,
// and a dissolved group answers for every id.
func Registered(record *replicationv1.ReplicaRecord, replica uint64) bool {
	return record != nil && (replica <= record.GetReplica() || record.GetTombstone().GetDissolved())
}

// Or calls neverStarted, which forms or joins the group, only for a replica that is not
// registered. It returns nil for one that runs from its own log, and ErrDeleted for one that has
// no log left: that never falls through to a new start.
func Or(record *replicationv1.ReplicaRecord, replica uint64, neverStarted func() error) error {
	switch {
	case !Registered(record, replica):
		return neverStarted()
	case record.GetTombstone() != nil, replica != AnyReplica && replica != record.GetReplica():
		return ErrDeleted
	}
	return nil
}

// Rewound reports whether a node's disk has gone back in time: it started from an earlier round
// than one that it had announced as synced before. Seen is nil for a node never heard from.
func Rewound(seen, start *replicationv1.RaftMark) bool {
	return seen.GetBoot() != start.GetBoot() && seen.GetRound() > start.GetRound()
}
