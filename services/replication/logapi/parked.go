package logapi

import (
	"slices"
	"sync"
	"time"

	"github.com/braid/braid/pkg/client"
	"github.com/braid/braid/pkg/cursor"
)

const (
	// maxParked bounds the memory of parked consumers, each of which has read a few batches ahead.
	maxParked = 8
	parkedFor = time.Second
)

// parked keeps consumers from one page of a backlog to the next, which then needs no call to
// the coordinator, and no second read of the batch that the page ended in.
type parked struct {
	mu    sync.Mutex
	spots []*spot
}

type spot struct {
	topic    uint64
	cursor   string
	consumer *client.Consumer
	expiry   *time.Timer
}

// topicOf gives the id of the topic that a cursor of the cluster's own making belongs to.
// A caller's cursor proves nothing: its topic may have been deleted, or be closed to the caller.
func topicOf(end string) uint64 {
	parsed, _ := cursor.Parse(end)
	return parsed.Topic
}

// put takes over a consumer that stands at a cursor, on its way to end.
func (p *parked) put(end, at string, consumer *client.Consumer) {
	s := &spot{topic: topicOf(end), cursor: at, consumer: consumer}
	p.mu.Lock()
	room := len(p.spots) < maxParked
	if room {
		p.spots = append(p.spots, s)
		s.expiry = time.AfterFunc(parkedFor, func() {
			if p.remove(func(other *spot) bool { return other == s }) != nil {
				consumer.Close()
			}
		})
	}
	p.mu.Unlock()
	if !room {
		consumer.Close()
	}
}

// take returns a consumer that stands at a cursor in the topic of end, or nil.
func (p *parked) take(end, at string) *client.Consumer {
	topic := topicOf(end)
	return p.remove(func(s *spot) bool { return s.topic == topic && s.cursor == at })
}

func (p *parked) remove(wanted func(*spot) bool) *client.Consumer {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.spots, wanted)
	if i < 0 {
		return nil
	}
	s := p.spots[i]
	p.spots = slices.Delete(p.spots, i, i+1)
	s.expiry.Stop()
	return s.consumer
}
