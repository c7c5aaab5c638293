// Package check records what the clients of a cluster asked and were told, and judges that
// history against Braid's guarantees. The simulator and the chaos test share it.
//
// It must never know how Braid works inside: a checker that shares the product's reasoning
// shares its mistakes.
package check

import (
	"fmt"
	"sync"
	"time"
)

// Tick orders the events of a history. Unlike a fake clock it has no ties. Zero means never.
type Tick int64

// Outcome is what a client was told about a write.
type Outcome string

// The outcomes. A write is in doubt until it returns.
const (
	Acknowledged Outcome = "acknowledged"
	Refused      Outcome = "refused"
	InDoubt      Outcome = "in doubt"
)

// Record is a record as the checker knows it. Its ID is unique within the history.
type Record struct{ Key, ID string }

// Write is one record given to the cluster, however often it was retried.
type Write struct {
	Record
	Topic string
	// Writer names a producer that promises to keep each key's records in the order given.
	Writer       string
	Outcome      Outcome
	Call, Return Tick
	At           time.Duration
}

// Read is what one reader received, having begun at the start of a topic.
type Read struct {
	Topic, Reader string
	Records       []Record
	Call          Tick
	// ReachedEnd is set if the reader was told that it had everything.
	ReachedEnd bool
	// Final marks the read made once the cluster had healed and the writers had stopped.
	Final bool
	// At is when the reader last heard from the cluster.
	At time.Duration
}

// Copy is what one replica held of a sealed segment after the cluster had healed.
type Copy struct {
	Topic   string
	Segment uint64
	Node    string
	// SealedEnd is the segment's end, and End that of the copy.
	SealedEnd, End uint64
	Digest         uint64
}

// Note is a fault or another event that helps a person to follow the history.
type Note struct {
	Tick Tick
	At   time.Duration
	Text string
}

// History is safe for concurrent use, as long as its entries are changed only through it.
type History struct {
	mu    sync.Mutex
	began time.Time
	clock Tick
	log   entries
}

// entries is the saved form of a history.
type entries struct {
	Notes []Note
	// Retention is the shortest age after which each topic was ever allowed to drop records.
	Retention map[string]time.Duration
	Writes    []*Write
	Reads     []*Read
	TopicOps  []*TopicOp
	Copies    []Copy
}

// NewHistory begins a history at the present time.
func NewHistory() *History {
	return &History{began: time.Now(), log: entries{Retention: map[string]time.Duration{}}}
}

// record runs edit as one event.
func (h *History) record(edit func(now Tick, at time.Duration)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.clock++
	edit(h.clock, time.Since(h.began))
}

// Notef adds a note.
func (h *History) Notef(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	h.record(func(now Tick, at time.Duration) { h.log.Notes = append(h.log.Notes, Note{now, at, text}) })
}

// AllowExpiry excuses the absence of a topic's records once they are older than age.
func (h *History) AllowExpiry(topic string, age time.Duration) {
	h.record(func(Tick, time.Duration) {
		if known, ok := h.log.Retention[topic]; !ok || age < known {
			h.log.Retention[topic] = age
		}
	})
}

// BeginWrite must be called before the record is handed to the cluster.
func (h *History) BeginWrite(topic, writer string, record Record) *Write {
	w := &Write{Record: record, Topic: topic, Writer: writer, Outcome: InDoubt}
	h.record(func(now Tick, at time.Duration) {
		w.Call, w.At = now, at
		h.log.Writes = append(h.log.Writes, w)
	})
	return w
}

// EndWrite records the cluster's answer.
func (h *History) EndWrite(w *Write, outcome Outcome) {
	h.record(func(now Tick, _ time.Duration) { w.Return, w.Outcome = now, outcome })
}

// BeginRead must be called before the reader's first request.
func (h *History) BeginRead(topic, reader string) *Read {
	r := &Read{Topic: topic, Reader: reader}
	h.record(func(now Tick, at time.Duration) {
		r.Call, r.At = now, at
		h.log.Reads = append(h.log.Reads, r)
	})
	return r
}

// Receive records that the reader got records, in this order.
func (h *History) Receive(r *Read, records ...Record) {
	h.record(func(_ Tick, at time.Duration) { r.Records, r.At = append(r.Records, records...), at })
}

// ReachEnd records that the reader was told that it has everything. Each topic needs one final
// read, which the others are compared with.
func (h *History) ReachEnd(r *Read, final bool) {
	h.record(func(_ Tick, at time.Duration) { r.ReachedEnd, r.Final, r.At = true, final, at })
}

// AddCopy records what a replica holds.
func (h *History) AddCopy(c Copy) {
	h.record(func(Tick, time.Duration) { h.log.Copies = append(h.log.Copies, c) })
}

// Totals tells how much a history holds, so that a test can see that it tested something.
type Totals struct{ Acknowledged, Refused, InDoubt, Received, TopicOps, Copies int }

// Totals counts the entries so far.
func (h *History) Totals() Totals {
	h.mu.Lock()
	defer h.mu.Unlock()
	outcomes := map[Outcome]int{}
	for _, w := range h.log.Writes {
		outcomes[w.Outcome]++
	}
	t := Totals{
		Acknowledged: outcomes[Acknowledged], Refused: outcomes[Refused], InDoubt: outcomes[InDoubt],
		TopicOps: len(h.log.TopicOps), Copies: len(h.log.Copies),
	}
	for _, r := range h.log.Reads {
		t.Received += len(r.Records)
	}
	return t
}
