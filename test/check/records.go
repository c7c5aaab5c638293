package check

import (
	"fmt"
	"time"
)

// topicLog is the part of a history that concerns one topic.
type topicLog struct {
	writes    []*Write
	byRecord  map[Record]*Write
	reads     []*Read
	retention time.Duration
	expires   bool

	final *Read
	// place is where the final read has each record among those of its key.
	place map[Record]int
}

func checkRecords(log *entries, found *Violations) {
	topics := map[string]*topicLog{}
	topic := func(name string) *topicLog {
		if topics[name] == nil {
			age, expires := log.Retention[name]
			topics[name] = &topicLog{byRecord: map[Record]*Write{}, retention: age, expires: expires}
		}
		return topics[name]
	}
	for _, w := range log.Writes {
		t := topic(w.Topic)
		t.writes, t.byRecord[w.Record] = append(t.writes, w), w
	}
	for _, r := range log.Reads {
		t := topic(r.Topic)
		t.reads = append(t.reads, r)
		if r.Final {
			t.final = r
		}
	}
	for name, t := range topics {
		if t.final == nil {
			found.addf(Unverified, "%s has no final read", name)
			continue
		}
		t.placeFinalRecords()
		for _, r := range t.reads {
			keys := t.checkReceived(r, found)
			t.checkMissing(r, keys, found)
		}
	}
}

func (t *topicLog) placeFinalRecords() {
	t.place = map[Record]int{}
	counts := map[string]int{}
	for _, record := range t.final.Records {
		if _, twice := t.place[record]; !twice {
			t.place[record] = counts[record.Key]
			counts[record.Key]++
		}
	}
}

// mayHaveExpired reports whether retention could have removed w before r last heard from the cluster.
func (t *topicLog) mayHaveExpired(w *Write, r *Read) bool {
	return t.expires && w.At+t.retention <= r.At
}

// keyRun is what one reader has received of one key.
type keyRun struct {
	has map[*Write]bool
	// latest is the write that was called last, overall and by each writer.
	latest   *Write
	latestBy map[string]*Write
	// first is the first acknowledged write that was received.
	first *Write
	// placed is the last one received that the final read has too.
	placed *Write
}

// successor returns a received write that must come after w, if there is one.
func (k *keyRun) successor(w *Write) *Write {
	for _, other := range []*Write{k.latest, k.latestBy[w.Writer]} {
		if other != nil && precedes(w, other) {
			return other
		}
	}
	return nil
}

func (k *keyRun) add(w *Write) {
	k.has[w] = true
	if k.latest == nil || w.Call > k.latest.Call {
		k.latest = w
	}
	if own := k.latestBy[w.Writer]; own == nil || w.Call > own.Call {
		k.latestBy[w.Writer] = w
	}
	if k.first == nil && w.Outcome == Acknowledged {
		k.first = w
	}
}

// precedes reports whether a must be stored before b, which has the same key. A write in doubt
// may land at any later time, so it precedes nothing.
func precedes(a, b *Write) bool {
	return a.Outcome == Acknowledged && (a.Return < b.Call || a.Writer == b.Writer && a.Call < b.Call)
}

// checkReceived judges the records that r got, and returns them by key.
func (t *topicLog) checkReceived(r *Read, found *Violations) map[string]*keyRun {
	keys := map[string]*keyRun{}
	for _, record := range r.Records {
		w := t.byRecord[record]
		if w == nil {
			found.addf(Invented, "%s got %q with key %q, which nobody wrote", r, record.ID, record.Key)
			continue
		}
		run := keys[w.Key]
		if run == nil {
			run = &keyRun{has: map[*Write]bool{}, latestBy: map[string]*Write{}}
			keys[w.Key] = run
		}
		if run.has[w] {
			found.addf(Duplicated, "%s got %s twice", r, w)
			continue
		}
		if w.Outcome == Refused {
			found.addf(Invented, "%s got %s", r, w)
		}
		if later := run.successor(w); later != nil {
			found.addf(Reordered, "%s got %s before %s", r, later, w)
		}
		t.compareWithFinal(r, run, w, found)
		run.add(w)
	}
	return keys
}

// compareWithFinal holds a reader to the order of the final read, which also settles the writes
// that were concurrent or in doubt.
func (t *topicLog) compareWithFinal(r *Read, run *keyRun, w *Write, found *Violations) {
	place, kept := t.place[w.Record]
	if !kept {
		if !t.mayHaveExpired(w, t.final) {
			found.addf(Uncommitted, "%s got %s, which the final read lacks", r, w)
		}
		return
	}
	next := 0
	if run.placed != nil {
		next = t.place[run.placed.Record] + 1
	}
	if place < next {
		found.addf(Reordered, "%s got %s before %s, unlike the final read", r, run.placed, w)
		return
	}
	if place > next {
		found.addf(Skipped, "%s missed %d records just before %s", r, place-next, w)
	}
	run.placed = w
}

// checkMissing looks for the acknowledged records that r should have got.
func (t *topicLog) checkMissing(r *Read, keys map[string]*keyRun, found *Violations) {
	none := &keyRun{}
	for _, w := range t.writes {
		run := keys[w.Key]
		if run == nil {
			run = none
		}
		if w.Outcome != Acknowledged || run.has[w] {
			continue
		}
		// Retention takes a key's oldest records, and so excuses no hole.
		if t.mayHaveExpired(w, r) && (run.first == nil || !precedes(run.first, w)) {
			continue
		}
		switch {
		case r.Final:
			found.addf(Lost, "%s lacks %s", r, w)
		case r.ReachedEnd && w.Return < r.Call:
			found.addf(Skipped, "%s began at tick %d and reached the end without %s", r, r.Call, w)
		case run.successor(w) != nil:
			found.addf(Skipped, "%s got %s without %s", r, run.successor(w), w)
		}
	}
}

func (r *Read) String() string { return r.Reader + " of " + r.Topic }

func (w *Write) String() string {
	return fmt.Sprintf("%s (key %q, sent at %s, %s)", w.ID, w.Key, w.At, w.Outcome)
}
