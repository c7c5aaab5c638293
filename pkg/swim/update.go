// Package swim is the state of SWIM membership: who is alive, suspect or dead, which news still has
// to be passed on, and how long a suspect may take to answer.
//
// It only decides. It must never read a clock, start a goroutine or do I/O, and nothing in it is
// safe for concurrent use.
package swim

// Status is what is believed of a member. At one incarnation, a greater status overrides a lesser.
type Status uint8

// The statuses, in rank order. Unknown is the status of a member that the view does not hold.
const (
	Unknown Status = iota
	Alive
	Suspect
	Dead
)

// String returns the status in lower case.
func (s Status) String() string {
	switch s {
	case Alive:
		return "alive"
	case Suspect:
		return "suspect"
	case Dead:
		return "dead"
	default:
		return "unknown"
	}
}

// Attributes are labels, such as a rack, that travel with a member. Views share these maps, so one
// that has been passed to a view or taken from it must not be changed.
type Attributes = map[string]string

// Update is a claim about one member. P is whatever else the application tells of a member, such as
// its addresses.
type Update[P comparable] struct {
	ID     string
	Status Status
	// Incarnation is raised only by the member itself, and always when it changes a field below.
	// Zero marks a placeholder, which anything that the member says overrides.
	Incarnation uint64
	Attributes  Attributes
	Profile     P
	// Left marks a death that the member announced itself.
	Left bool
}

// Overrides reports whether u wins over old: by a higher incarnation, or a greater status at the
// same one. Merging is the join on this order, hence commutative, associative and idempotent.
func (u Update[P]) Overrides(old Update[P]) bool {
	if u.Incarnation != old.Incarnation {
		return u.Incarnation > old.Incarnation
	}
	return u.Status > old.Status
}

// Outcome says what an update did to a view.
type Outcome uint8

const (
	// Ignored means that the view already knew as much.
	Ignored Outcome = iota
	// Applied means that the view changed, and the update should be passed on.
	Applied
	// Refuted means that the update was a false claim about the view's own member, which has raised
	// its incarnation above it and must announce that.
	Refuted
)

// Effect is the result of one update.
type Effect[P comparable] struct {
	Outcome Outcome
	// Update is what to pass on, and Before is what it replaced. Both are zero when Ignored, and
	// Before is also zero for a member that was unknown.
	Update, Before Update[P]
}
