package resume_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/services/replication/rafthost/resume"
)

func TestOnlyAReplicaThatNeverRanHereStarts(t *testing.T) {
	started := errors.New("started")
	live := &replicationv1.ReplicaRecord{Replica: 3}
	deleted := &replicationv1.ReplicaRecord{Replica: 3, Tombstone: &replicationv1.Roster{}}
	dissolved := &replicationv1.ReplicaRecord{Tombstone: &replicationv1.Roster{Dissolved: true}}
	for name, test := range map[string]struct {
		record  *replicationv1.ReplicaRecord
		replica uint64
		want    error
	}{
		"an unknown vnode":           {nil, resume.AnyReplica, started},
		"a running vnode":            {live, resume.AnyReplica, nil},
		"the running replica":        {live, 3, nil},
		"its predecessor":            {live, 2, resume.ErrDeleted},
		"a deleted vnode":            {deleted, resume.AnyReplica, resume.ErrDeleted},
		"the deleted replica":        {deleted, 3, resume.ErrDeleted},
		"its successor":              {deleted, 4, started},
		"any of a dissolved group's": {dissolved, 9, resume.ErrDeleted},
	} {
		require.Equal(t, test.want, resume.Or(test.record, test.replica, func() error { return started }), name)
		require.Equal(t, !errors.Is(test.want, started), resume.Registered(test.record, test.replica), name)
	}
}

func TestOnlyANewBootFromAnEarlierRoundIsRewound(t *testing.T) {
	seen := &replicationv1.RaftMark{Boot: 1, Round: 10}
	require.True(t, resume.Rewound(seen, &replicationv1.RaftMark{Boot: 2, Round: 9}))
	require.False(t, resume.Rewound(seen, &replicationv1.RaftMark{Boot: 2, Round: 10}))
	require.False(t, resume.Rewound(seen, &replicationv1.RaftMark{Boot: 1, Round: 3}), "the same boot, reconnecting")
	require.False(t, resume.Rewound(nil, &replicationv1.RaftMark{Boot: 2}))
}
