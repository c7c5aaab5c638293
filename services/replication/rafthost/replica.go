package rafthost

import (
	"io"
	"log"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/braid/braid/services/replication/rafthost/logstore"
	"github.com/braid/braid/services/replication/rafthost/roster"
)

const (
	messageBytes     = 512 << 10
	inflightMessages = 256
	inflightBytes    = 4 << 20
	applyingBytes    = 16 << 20
	uncommittedBytes = 64 << 20
)

// replica is the loop's side of a Group. An entry passes through it in this order: written,
// committed, dispatched (applied to the roster and queued for the machine), applied.
type replica struct {
	host  *Host
	group *Group
	vnode uint32
	id    uint64

	raft *raft.RawNode
	// log mirrors the entries on disk, and keeps some that a snapshot has replaced there.
	log    *raft.MemoryStorage
	roster roster.Roster // as of dispatched
	// strangers are the nodes of replicas that have written to this one before its roster has them.
	strangers map[uint64]string

	written                    uint64 // the last index handed to the disk
	writes                     int    // handed to the disk and not yet done
	dispatched, dispatchedTerm uint64
	applied                    uint64
	rosterIndex                uint64 // the entry that last changed the roster

	applier   applier
	snapshots snapshots
	search    search
	tenure    *tenure              // nil unless it leads
	leadEnded chan struct{}        // closed once the last call of Config.Lead has returned
	proposed  map[uint64]*proposal // in the log, by id

	touched bool
	gone    bool // withdrawn from the host; nothing more may be stored or sent
}

// newReplica starts a replica from its stored state. The caller restores the machine.
func (h *Host) newReplica(vnode uint32, stored *logstore.Vnode) (*replica, error) {
	snapshot := stored.Snapshot
	r := &replica{
		host:      h,
		vnode:     vnode,
		id:        stored.Record.Replica,
		log:       raft.NewMemoryStorage(),
		strangers: map[uint64]string{},
		proposed:  map[uint64]*proposal{},
		written:   snapshot.Index + uint64(len(stored.Entries)),
		applied:   snapshot.Index,
	}
	r.group = &Group{host: h, replica: r, vnode: vnode, machine: h.cfg.NewMachine(vnode)}
	r.snapshots.stored(snapshot)
	if err := r.startFrom(snapshot); err != nil {
		return nil, err
	}
	if err := r.log.Append(stored.Entries); err != nil {
		return nil, err
	}
	if err := r.log.SetHardState(stored.HardState); err != nil {
		return nil, err
	}
	var err error
	r.raft, err = raft.NewRawNode(&raft.Config{
		ID:      r.id,
		Storage: onDemandSnapshots{r.log, r},
		Applied: snapshot.Index,
		// Raft is never ticked. So with CheckQuorum, a follower ignores candidates until it is
		// told to forget its leader.
		ElectionTick:              2,
		HeartbeatTick:             1,
		CheckQuorum:               true,
		PreVote:                   true,
		AsyncStorageWrites:        true,
		DisableProposalForwarding: true,
		StepDownOnRemoval:         true,
		MaxSizePerMsg:             messageBytes,
		MaxInflightMsgs:           inflightMessages,
		MaxInflightBytes:          inflightBytes,
		MaxCommittedSizePerReady:  applyingBytes,
		MaxUncommittedEntriesSize: uncommittedBytes,
		Logger:                    &raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)},
	})
	if err != nil {
		return nil, err
	}
	h.replicas[vnode] = r
	h.mu.Lock()
	h.groups[vnode] = r.group
	h.mu.Unlock()
	h.metrics.replicas.Add(h.life, 1)
	r.touch()
	return r, nil
}

// withdraw takes the replica out of service, and leaves its stored state alone.
func (r *replica) withdraw() {
	h := r.host
	r.gone = true
	r.endTenure()
	r.endSearch()
	r.abandon(func(*proposal) bool { return true }, ErrInDoubt)
	r.group.leader.Store(nil)
	r.watch(-1)
	delete(h.replicas, r.vnode)
	h.mu.Lock()
	delete(h.groups, r.vnode)
	h.mu.Unlock()
	h.metrics.replicas.Add(h.life, -1)
}

// touch has the replica advanced at the end of the turn.
func (r *replica) touch() {
	if !r.touched {
		r.touched = true
		r.host.touched = append(r.host.touched, r)
	}
}

// advance does all that the replica can do without waiting.
func (r *replica) advance() {
	for !r.gone {
		r.reviewLeader()
		if r.tenure != nil {
			r.serve()
		}
		if !r.raft.HasReady() {
			break
		}
		ready := r.raft.Ready()
		for _, m := range ready.Messages {
			switch {
			case m.GetTo() == raft.LocalAppendThread:
				r.persist(m, ready.MustSync)
			case m.GetTo() == raft.LocalApplyThread:
				r.dispatch(m)
			case m.GetType() == raftpb.MsgSnap:
				r.sendSnapshot(m.GetTo())
			default:
				r.send(m)
			}
		}
		if len(ready.ReadStates) > 0 && r.tenure != nil && len(r.tenure.asked) > 0 {
			r.tenure.readIndex = ready.ReadStates[0].Index
		}
	}
	r.runApplier()
}

func (r *replica) step(m *raftpb.Message) {
	_ = r.raft.Step(m) // it only refuses answers from replicas that are no longer members
	r.touch()
}

// prompt steps one of the messages that raft sends itself when it is ticked. It takes those only
// from its local threads.
func (r *replica) prompt(kind raftpb.MessageType) {
	r.step(&raftpb.Message{Type: kind.Enum(), From: new(raft.LocalApplyThread)})
}

func (r *replica) setRoster(next roster.Roster) {
	r.watch(-1)
	r.roster, r.rosterIndex = next, r.dispatched
	r.watch(+1)
}

func (r *replica) watch(delta int) {
	for _, m := range r.roster.Members() {
		if m.Replica != r.id {
			r.host.transport.Watch(m.Node, delta)
		}
	}
}

// nodeOf returns the node of a replica, or "" if that is not known.
func (r *replica) nodeOf(id uint64) string {
	if m := r.roster.Replica(id); m != nil {
		return m.Node
	}
	return r.strangers[id]
}

// check stops the node over a broken invariant.
func (h *Host) check(err error) {
	if err != nil {
		h.stop(err)
	}
}
