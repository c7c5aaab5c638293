package rafthost

import (
	"fmt"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
)

// applier runs a machine's work in order and off the loop, so that a slow machine holds up no
// other group and no heartbeat. It has a goroutine only while there is work.
type applier struct {
	queue   []job
	running bool
}

// job is one piece of a machine's work. Either function may be nil.
type job struct {
	run  func() error // off the loop; an error stops the node
	then func()       // afterwards in the loop, unless the replica has gone
}

func (r *replica) enqueue(j job) {
	r.applier.queue = append(r.applier.queue, j)
	r.touch()
}

func (r *replica) runApplier() {
	if r.applier.running || len(r.applier.queue) == 0 {
		return
	}
	h, jobs := r.host, r.applier.queue
	r.applier = applier{running: true}
	h.tasks.Go(func() {
		for _, j := range jobs {
			if j.run == nil || h.life.Err() != nil {
				continue
			}
			if err := j.run(); err != nil {
				h.stop(fmt.Errorf("vnode %d: %w", r.vnode, err))
			}
		}
		h.post(func() {
			r.applier.running = false
			r.touch()
			for _, j := range jobs {
				if j.then != nil && !r.gone {
					j.then()
				}
			}
		})
	})
}

// dispatch takes committed entries from raft, and tells it when they have been applied.
func (r *replica) dispatch(m *raftpb.Message) {
	r.execute(m.Entries)
	index, term := r.dispatched, r.dispatchedTerm
	r.enqueue(job{then: func() {
		r.applied = index
		for _, response := range m.Responses {
			r.step(response)
		}
		if t := r.tenure; t != nil && t.term == term && !t.established {
			r.establish()
		}
	}})
	r.compactIfDue()
}

// execute applies entries to the roster at once, and queues their commands for the machine.
func (r *replica) execute(entries []*raftpb.Entry) {
	for _, entry := range entries {
		if term := entry.GetTerm(); term > r.dispatchedTerm {
			// What an earlier term has not committed by now, it never will.
			r.abandon(func(p *proposal) bool { return p.term < term }, ErrNotLeader)
		}
		r.dispatched, r.dispatchedTerm = entry.GetIndex(), entry.GetTerm()
		r.snapshots.logBytes += entryOverheadBytes + len(entry.Data)
		if len(entry.Data) == 0 {
			continue // a new leader's first entry, or a change of members that raft dropped
		}
		body, err := decodeProposal(entry)
		if err != nil {
			r.host.stop(fmt.Errorf("vnode %d: entry %d: %w", r.vnode, entry.GetIndex(), err))
			return
		}
		r.executeProposal(body)
	}
}

func (r *replica) executeProposal(body *replicationv1.RaftProposal) {
	former := r.roster
	next, change, refusal := former.Apply(body)
	if next != former && r.gone {
		r.roster = next
	} else if next != former {
		r.setRoster(next)
		if change != nil {
			r.raft.ApplyConfChange(change)
		}
		r.announceRoster(former, change != nil)
	}

	waiter := r.proposed[body.Id]
	if waiter != nil && waiter.term == r.dispatchedTerm {
		delete(r.proposed, body.Id)
	} else {
		waiter = nil
	}
	command, isCommand := body.Action.(*replicationv1.RaftProposal_Command)
	r.enqueue(job{run: func() error {
		var result any
		if isCommand && refusal == nil {
			result = r.group.machine.Apply(command.Command)
		}
		if err, fatal := result.(error); fatal {
			return err
		}
		if waiter != nil {
			waiter.done <- outcome{result, refusal}
		}
		return nil
	}})
}

func decodeProposal(entry *raftpb.Entry) (*replicationv1.RaftProposal, error) {
	data := entry.Data
	if entry.GetType() == raftpb.EntryConfChangeV2 {
		change := &raftpb.ConfChangeV2{}
		if err := proto.Unmarshal(data, change); err != nil {
			return nil, err
		}
		data = change.Context
	}
	body := &replicationv1.RaftProposal{}
	return body, proto.Unmarshal(data, body)
}
