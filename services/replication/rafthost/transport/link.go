package transport

import (
	"github.com/braid/braid/internal/notify"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
)

const (
	// A frame is cut after this many bytes, because each one that arrives counts as a heartbeat.
	frameBytes = 512 << 10
	// A longer queue is dropped with its session.
	queueBytes = 64 << 20
	// What an envelope costs beside its raft message, roughly.
	envelopeBytes = 64
)

// link is all that is known about one peer. Transport.mu guards its fields.
type link struct {
	node     string
	peer     Peer
	watchers int
	// Beats since the peer was last heard, last of use to either end, and last up or redialled.
	silent, unused, down int

	// The stream to the peer.
	connected  bool   // a goroutine keeps dialling it
	disconnect func() // ends that goroutine
	hangUp     func() // ends its present attempt
	open       bool   // the peer has accepted that attempt
	wake       notify.Signal
	redial     notify.Signal
	queue      []*replicationv1.RaftEnvelope
	queued     int // bytes

	// The stream from the peer.
	inbound uint64 // its serial number, or zero when there is none
	heard   bool   // the peer says that it hears this node
	unfit   bool
}

func newLink(node string) *link {
	return &link{
		node:       node,
		disconnect: func() {},
		hangUp:     func() {},
		wake:       notify.NewSignal(),
		redial:     notify.NewSignal(),
	}
}

func (l *link) hearing() bool { return l.inbound != 0 && l.silent <= silentBeats }

func (l *link) enqueue(envelopes []*replicationv1.RaftEnvelope) {
	l.unused = 0
	for _, envelope := range envelopes {
		l.queued += size(envelope)
	}
	l.queue = append(l.queue, envelopes...)
	if l.queued > queueBytes {
		l.hangUp()
		l.queue, l.queued = nil, 0
	}
	l.wake.Raise()
}

// dequeue takes one frame's worth of messages.
func (l *link) dequeue() []*replicationv1.RaftEnvelope {
	n, bytes := 0, 0
	for ; n < len(l.queue) && bytes < frameBytes; n++ {
		bytes += size(l.queue[n])
	}
	taken := l.queue[:n:n]
	l.queue, l.queued = l.queue[n:], l.queued-bytes
	if len(l.queue) == 0 {
		l.queue = nil
	} else {
		l.wake.Raise()
	}
	return taken
}

func size(envelope *replicationv1.RaftEnvelope) int { return envelopeBytes + len(envelope.GetRaft()) }
