package check_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/test/check"
)

// play builds a history from steps that are separated by semicolons. The record "ak1" is written
// by a under the key k.
//
//	call R, ack R, refuse R   a write begins or returns; ack and refuse begin it if need be
//	tail R..., scan R...      a reader that is still reading, and one that reached the end
//	final R...                the final read
//	retain, hour              records may expire after a minute; an hour passes
func play(script string) *check.History {
	h := check.NewHistory()
	writes := map[string]*check.Write{}
	record := func(id string) check.Record { return check.Record{Key: id[1:2], ID: id} }
	for step := range strings.SplitSeq(script, ";") {
		words := strings.Fields(step)
		switch verb, ids := words[0], words[1:]; verb {
		case "retain":
			h.AllowExpiry("t", time.Minute)
		case "hour":
			time.Sleep(time.Hour)
		case "call", "ack", "refuse":
			for _, id := range ids {
				if writes[id] == nil {
					writes[id] = h.BeginWrite("t", id[:1], record(id))
				}
				if outcome, ok := map[string]check.Outcome{"ack": check.Acknowledged, "refuse": check.Refused}[verb]; ok {
					h.EndWrite(writes[id], outcome)
				}
			}
		default:
			read := h.BeginRead("t", verb)
			for _, id := range ids {
				h.Receive(read, record(id))
			}
			if verb != "tail" {
				h.ReachEnd(read, verb == "final")
			}
		}
	}
	return h
}

func kinds(h *check.History) []check.Kind {
	var found []check.Kind
	for _, violation := range h.Check() {
		found = append(found, violation.Kind)
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func TestRecordHistories(t *testing.T) {
	for _, test := range []struct {
		name, script string
		want         []check.Kind
	}{
		{"keys may interleave freely", "ack ak1 aj2 ak3; tail aj2; final ak1 ak3 aj2", nil},
		{"concurrent writers may land either way", "call ak1 bk1; ack ak1 bk1; final bk1 ak1", nil},
		{"a write in doubt may be absent or late", "call ak1 ak2; ack ak3; final ak3 ak2", nil},
		{"a record may be read before its acknowledgement", "call ak1; tail ak1; ack ak1; final ak1", nil},
		{"a scan need not see later writes", "ack ak1; scan ak1; ack ak2; final ak1 ak2", nil},
		{"old records may expire", "retain; ack ak1; tail ak1; hour; ack ak2; final ak2", nil},

		{"an acknowledged record is gone", "ack ak1 ak2; final ak1", []check.Kind{check.Lost}},
		{"a young record expires", "retain; hour; ack ak1; final", []check.Kind{check.Lost}},
		{"an old record expires without retention", "ack ak1; hour; final", []check.Kind{check.Lost}},
		{"retention leaves a hole", "retain; ack ak1 ak2 ak3; hour; final ak1 ak3", []check.Kind{check.Lost}},
		{"a retry is stored twice", "ack ak1; final ak1 ak1", []check.Kind{check.Duplicated}},
		{"a reader gets a record again", "ack ak1 ak2; tail ak1 ak2 ak1; final ak1 ak2", []check.Kind{check.Duplicated}},
		{"pipelined writes swap", "call ak1 ak2; ack ak1 ak2; final ak2 ak1", []check.Kind{check.Reordered}},
		{"successive writers swap", "ack ak1 bk1; final bk1 ak1", []check.Kind{check.Reordered}},
		{"readers disagree", "call ak1 bk1; tail bk1 ak1; final ak1 bk1", []check.Kind{check.Reordered, check.Skipped}},
		{"a reader passes over a record in doubt", "call ak1; ack ak2; tail ak2; final ak1 ak2", []check.Kind{check.Skipped}},
		{"a reader passes over a record that later expires", "retain; ack ak1 ak2 ak3; tail ak1 ak3; hour; final", []check.Kind{check.Skipped}},
		{"a scan ends early", "ack ak1 ak2; scan ak1; final ak1 ak2", []check.Kind{check.Skipped}},
		{"a trimmed tail was read", "call ak1; tail ak1; final", []check.Kind{check.Uncommitted}},
		{"a refused write is stored", "refuse ak1; final ak1", []check.Kind{check.Invented}},
		{"a record comes from nowhere", "final ak1", []check.Kind{check.Invented}},
		{"nobody reads the topic at the end", "ack ak1; scan ak1", []check.Kind{check.Unverified}},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { require.Equal(t, test.want, kinds(play(test.script))) })
		})
	}
}

func TestCopiesMustBeEqualAndEndAtTheSeal(t *testing.T) {
	verdict := func(end, digest uint64) []check.Kind {
		h := check.NewHistory()
		h.AddCopy(check.Copy{Topic: "t", Segment: 1, Node: "a", SealedEnd: 5, End: 5, Digest: 7})
		h.AddCopy(check.Copy{Topic: "t", Segment: 2, Node: "a", SealedEnd: 9, End: 9, Digest: 8})
		h.AddCopy(check.Copy{Topic: "t", Segment: 1, Node: "b", SealedEnd: 5, End: end, Digest: digest})
		return kinds(h)
	}
	unequal := []check.Kind{check.UnequalCopies}
	require.Empty(t, verdict(5, 7))
	require.Equal(t, unequal, verdict(5, 8))
	require.Equal(t, unequal, verdict(4, 7))
	require.Equal(t, unequal, verdict(6, 7))
}

func TestTopicHistories(t *testing.T) {
	type call struct {
		verb   check.Verb
		value  uint64
		answer *check.TopicAnswer
	}
	is := func(id, value uint64) *check.TopicAnswer { return &check.TopicAnswer{OK: true, ID: id, Value: value} }
	no := &check.TopicAnswer{}
	created := call{check.Create, 1, is(7, 1)}
	for _, test := range []struct {
		name  string
		calls []call
		legal bool
	}{
		{"a topic's life", []call{created, {check.Create, 2, no}, {check.Update, 3, is(7, 3)}, {check.Delete, 0, is(0, 0)}, {check.Describe, 0, no}}, true},
		{"an unanswered create lands late", []call{{check.Create, 1, nil}, {check.Describe, 0, no}, {check.Describe, 0, is(7, 1)}}, true},
		{"an unanswered delete never lands", []call{created, {check.Delete, 0, nil}, {check.Describe, 0, is(7, 1)}}, true},
		{"a created topic vanishes", []call{created, {check.Describe, 0, no}}, false},
		{"a name is created twice", []call{created, {check.Create, 2, is(8, 2)}}, false},
		{"a read is stale", []call{created, {check.Update, 2, is(7, 2)}, {check.Describe, 0, is(7, 1)}}, false},
		{"an update answers with a value that nobody set", []call{created, {check.Update, 2, is(7, 9)}}, false},
		{"a topic changes its id", []call{created, {check.Describe, 0, is(8, 1)}}, false},
		{"a deleted topic returns", []call{created, {check.Delete, 0, is(0, 0)}, {check.Describe, 0, is(7, 1)}}, false},
	} {
		t.Run(test.name, func(t *testing.T) {
			h := check.NewHistory()
			for _, c := range test.calls {
				if op := h.BeginTopicOp("t", c.verb, c.value); c.answer != nil {
					h.EndTopicOp(op, *c.answer)
				}
			}
			require.Equal(t, test.legal, len(h.Check()) == 0)
		})
	}
}

func TestSavedHistoryHoldsFaultsAndRecords(t *testing.T) {
	h := play("ack ak1; final ak1")
	h.Notef("crash %s", "n2")
	t.Setenv("TMPDIR", t.TempDir())
	_, dir, _ := strings.Cut(h.Preserve(7, map[string]string{"n2": "started"}), "seed 7 failed; its history and logs are in ")
	require.FileExists(t, filepath.Join(dir, "n2.log"))
	saved, err := os.ReadFile(filepath.Join(dir, "history.json"))
	require.NoError(t, err)
	require.Contains(t, string(saved), "crash n2")
	require.Contains(t, string(saved), `"ak1"`)
}
