// Package shortcut is how a node that has passed a call on tells the client where to send the
// next one. It is only a hint: any node takes any call.
package shortcut

import (
	"fmt"

	"github.com/braid/braid/pkg/keyspace"
)

// Header is the response header that holds a shortcut.
const Header = "Braid-Coordinator"

const format = "%x-%x %s"

// Shortcut names the coordinator of the topics whose names hash into an arc.
type Shortcut struct {
	Arc keyspace.Span
	// Addr is the address that the coordinator's node gives to clients.
	Addr string
}

func (s Shortcut) String() string { return fmt.Sprintf(format, s.Arc.Lo, s.Arc.Hi, s.Addr) }

// Parse reads what String wrote.
func Parse(text string) (s Shortcut, ok bool) {
	_, err := fmt.Sscanf(text, format, &s.Arc.Lo, &s.Arc.Hi, &s.Addr)
	return s, err == nil
}

// Topic is the topic that a request is about, from its topic field or else its name field.
func Topic(request any) string {
	switch request := request.(type) {
	case interface{ GetTopic() string }:
		return request.GetTopic()
	case interface{ GetName() string }:
		return request.GetName()
	}
	return ""
}
