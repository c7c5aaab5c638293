package transport

import (
	"context"
	"errors"

	"connectrpc.com/connect/v2"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/services/replication/rafthost/resume"
)

// Deliver serves a peer's stream of messages.
func (t *Transport) Deliver(_ context.Context, stream replicationv1connect.PeerRaftServiceDeliverServerStream) error {
	first, err := stream.Receive()
	if err != nil {
		return err
	}
	greeting := first.GetGreeting()
	l, serial, err := t.accept(greeting)
	if errors.Is(err, errRewound) {
		t.cfg.Logger.Warn("refusing a node whose disk has gone back in time", "peer", greeting.GetNode())
		return stream.Send(&replicationv1.DeliverResponse{Rewound: true})
	}
	if err != nil {
		return err
	}
	defer t.release(l, serial)
	if err := stream.Send(&replicationv1.DeliverResponse{}); err != nil {
		return err
	}
	for {
		frame, err := stream.Receive()
		// However a stream ends, the peer opens another: there is nothing to report.
		if err != nil || !t.hear(l, serial, greeting.GetStart().GetBoot(), frame) {
			return nil
		}
		if len(frame.GetEnvelopes()) > 0 {
			t.cfg.Receive(l.node, frame.GetEnvelopes())
		}
	}
}

// accept makes a new stream the peer's only one.
func (t *Transport) accept(greeting *replicationv1.RaftGreeting) (*link, uint64, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	node := greeting.GetNode()
	switch {
	case node == "" || node == t.cfg.Node:
		return nil, 0, connect.NewError(connect.CodeInvalidArgument, "a raft stream must open with another node's greeting")
	case t.running == nil:
		return nil, 0, connect.NewError(connect.CodeUnavailable, "raft is not running on this node")
	case resume.Rewound(t.cfg.Marks[node], greeting.GetStart()):
		return nil, 0, errRewound
	}
	l := t.link(node)
	t.serial++
	l.inbound, l.silent, l.heard = t.serial, 0, false
	t.judge(l)
	l.wake.Raise()
	l.redial.Raise()
	return l, l.inbound, nil
}

// hear notes a frame's heartbeat, and reports whether its stream is still wanted.
func (t *Transport) hear(l *link, serial, boot uint64, frame *replicationv1.DeliverRequest) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l.inbound != serial || t.running == nil {
		return false
	}
	if !l.hearing() {
		l.wake.Raise()
	}
	l.silent, l.heard, l.unfit = 0, frame.GetHearing(), frame.GetUnfit()
	if frame.GetWatching() {
		l.unused = 0
		t.connect(l)
	}
	if frame.GetRound() > t.cfg.Marks[l.node].GetRound() {
		mark := &replicationv1.RaftMark{Boot: boot, Round: frame.GetRound()}
		t.cfg.Marks[l.node], t.newMarks[l.node] = mark, mark
	}
	t.judge(l)
	return true
}

func (t *Transport) release(l *link, serial uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l.inbound == serial {
		l.inbound = 0
		t.judge(l)
		l.wake.Raise()
	}
}
