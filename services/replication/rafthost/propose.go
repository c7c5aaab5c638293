package rafthost

import (
	"errors"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
)

var errDropped = errors.New("another change of members is under way")

// proposal is an entry that a caller waits for. It gets exactly one outcome.
type proposal struct {
	body *replicationv1.RaftProposal
	data []byte // body, encoded
	term uint64 // in which it entered the log
	done chan outcome
}

type outcome struct {
	result any
	err    error
}

func (p *proposal) fail(err error) { p.done <- outcome{err: err} }

// propose queues p until the end of the turn, or of a transfer of leadership.
func (r *replica) propose(p *proposal) {
	if r.tenure == nil {
		p.fail(ErrNotLeader)
		return
	}
	r.tenure.queued = append(r.tenure.queued, p)
	r.touch()
}

// submit hands raft the queued proposals, the commands among them as one batch.
func (r *replica) submit() {
	var batch []*proposal
	var entries []*raftpb.Entry
	for _, p := range r.tenure.queued {
		switch p.body.Action.(type) {
		case *replicationv1.RaftProposal_AddLearner, *replicationv1.RaftProposal_Swap, *replicationv1.RaftProposal_LeaveJoint:
			r.track(r.appendChange(p), p)
		default:
			batch, entries = append(batch, p), append(entries, &raftpb.Entry{Data: p.data})
		}
	}
	r.tenure.queued = nil
	if len(batch) > 0 {
		r.track(r.append(entries), batch...)
	}
}

func (r *replica) append(entries []*raftpb.Entry) error {
	if r.raft.Step(&raftpb.Message{Type: raftpb.MsgProp.Enum(), From: new(r.id), Entries: entries}) != nil {
		return ErrBusy
	}
	r.host.metrics.proposals.Add(r.host.life, int64(len(entries)))
	return nil
}

// appendChange appends a change of members. What it does to raft's configuration is worked out
// again when it is applied, and by then the roster may refuse it.
func (r *replica) appendChange(p *proposal) error {
	_, change, err := r.roster.Apply(p.body)
	if err != nil {
		return err
	}
	change.Context = p.data
	data, err := proto.Marshal(change)
	if err != nil {
		return err
	}
	entries := []*raftpb.Entry{{Type: raftpb.EntryConfChangeV2.Enum(), Data: data}}
	if err := r.append(entries); err != nil {
		return err
	}
	// While an earlier change is unapplied, raft reports success but swaps in an empty entry.
	if entries[0].GetType() != raftpb.EntryConfChangeV2 {
		return errDropped
	}
	return nil
}

// track fails the proposals with err, or else keeps them until their entries are applied.
func (r *replica) track(err error, proposals ...*proposal) {
	for _, p := range proposals {
		if err != nil {
			p.fail(err)
			continue
		}
		p.term = r.tenure.term
		r.proposed[p.body.Id] = p
	}
}

// abandon stops waiting for the matching proposals.
func (r *replica) abandon(match func(*proposal) bool, err error) {
	for id, p := range r.proposed {
		if match(p) {
			p.fail(err)
			delete(r.proposed, id)
		}
	}
}
