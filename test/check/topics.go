package check

import (
	"math"
	"time"

	"github.com/anishathalye/porcupine"
)

// Verb is a call on a topic name.
type Verb string

// The verbs. Create and Update set a value, which Describe gives back.
const (
	Create   Verb = "create"
	Update   Verb = "update"
	Delete   Verb = "delete"
	Describe Verb = "describe"
)

// TopicOp is one call on a topic name. One that never returns may take effect at any time, or never.
type TopicOp struct {
	Name string
	Verb Verb
	// Value stands for the topic's settings.
	Value        uint64
	Answer       TopicAnswer
	Call, Return Tick
	At           time.Duration
}

// TopicAnswer is the cluster's definite answer to a TopicOp.
type TopicAnswer struct {
	// OK is false if Create found a topic, or another verb found none.
	OK bool
	// ID and Value describe the topic at some moment of the call. That need not be the moment of
	// a Create or Update: a repeat of one, inside the cluster, is shown what others did since.
	ID, Value uint64
}

// BeginTopicOp must be called before the call is sent.
func (h *History) BeginTopicOp(name string, verb Verb, value uint64) *TopicOp {
	op := &TopicOp{Name: name, Verb: verb, Value: value}
	h.record(func(now Tick, at time.Duration) {
		op.Call, op.At = now, at
		h.log.TopicOps = append(h.log.TopicOps, op)
	})
	return op
}

// EndTopicOp records a definite answer. After any other, leave the call open.
func (h *History) EndTopicOp(op *TopicOp, answer TopicAnswer) {
	h.record(func(now Tick, _ time.Duration) { op.Return, op.Answer = now, answer })
}

// topicState is the model of one name. Its id is 0 until an answer reveals it.
type topicState struct {
	exists    bool
	id, value uint64
}

func (s topicState) step(op *TopicOp) (legal bool, next topicState) {
	succeeds, next := s.exists != (op.Verb == Create), s
	if succeeds {
		switch op.Verb {
		case Create, Update:
			next.exists, next.value = true, op.Value
		case Delete:
			next = topicState{}
		}
	}
	switch {
	case op.Return == 0:
		return true, next
	case !succeeds || op.Verb != Describe:
		return op.Answer.OK == succeeds, next
	case next.id == 0:
		next.id = op.Answer.ID
	}
	return op.Answer == TopicAnswer{OK: true, ID: next.id, Value: next.value}, next
}

func checkTopicOps(ops []*TopicOp, found *Violations) {
	model := porcupine.Model{
		Init: func() any { return topicState{} },
		Step: func(state, op, _ any) (bool, any) { return state.(topicState).step(op.(*TopicOp)) },
	}
	byName := map[string][]porcupine.Operation{}
	for _, op := range ops {
		returned := int64(op.Return)
		if returned == 0 {
			if op.Verb == Describe {
				continue
			}
			returned = math.MaxInt64
		}
		add := func(part *TopicOp) {
			byName[op.Name] = append(byName[op.Name], porcupine.Operation{Input: part, Call: int64(op.Call), Return: returned})
		}
		add(op)
		if op.Verb != Describe && op.Answer.ID != 0 {
			add(&TopicOp{Verb: Describe, Answer: op.Answer, Return: op.Return})
		}
	}
	for name, calls := range byName {
		if !porcupine.CheckOperations(model, calls) {
			found.addf(NotLinearizable, "the %d calls on topic %s", len(calls), name)
		}
	}
}
