package groups

import (
	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/services/replication/metadata"
)

// hasNext reports whether a record lies at the stretch's offset, given the topic's end.
func hasNext(stretch *logv1.Stretch, end cursor.Cursor) bool {
	return len(stretch.GetSegments()) > 0 && stretch.GetOffset() < end.Offset(stretch.GetRange())
}

// rangeLag counts the records of r between two cursors. Offsets alone would count holes too.
func rangeLag(r metadata.Range, at, end cursor.Cursor) (records uint64) {
	from := at.Offset(r.Range)
	for _, segment := range r.Segments {
		to := segment.GetEnd()
		if !metadata.Sealed(segment) {
			to = end.Offset(r.Range)
		}
		records += to - min(to, max(from, segment.GetBase()))
	}
	return records
}

func lag(topic *metadata.Topic, g *metadata.Group, end cursor.Cursor) (records uint64) {
	for _, r := range topic.Ranges {
		records += rangeLag(r, topic.Cursor(g), end)
	}
	return records
}

// summary is a group as operators see it.
func summary(topic *metadata.Topic, g *metadata.Group, end cursor.Cursor) *logv1.Group {
	s := &logv1.Group{
		Topic: topic.Name(), Name: g.Name, Cursor: topic.Cursor(g).String(), LagRecords: lag(topic, g, end), Expired: topic.CheckKept(g) != nil,
	}
	for _, member := range g.Members {
		s.Members = append(s.Members, member.GetId())
	}
	return s
}
