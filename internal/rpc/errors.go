package rpc

import (
	"errors"
	"fmt"
	"net"

	"connectrpc.com/connect/v2"
)

// Answered reports whether a call's error is the verdict of a handler, and not
// a failure of the way there. Connect marks both as remote. But no cause crosses
// the wire, and an unknown code has a message only when Connect itself describes
// a foreign reply.
func Answered(err error) bool {
	verdict, ok := errors.AsType[*connect.Error](err)
	return ok && verdict.IsRemote() && verdict.Unwrap() == nil && (verdict.Code() != connect.CodeUnknown || verdict.Message() == "")
}

// Relay turns a call's error into the calling handler's own verdict, with the
// same code, message, details and cause. Connect would otherwise reduce it to a
// bare internal error. Any other error is returned as it is.
func Relay(err error) error {
	remote, ok := errors.AsType[*connect.Error](err)
	if !ok || !remote.IsRemote() {
		return err
	}
	own := connect.NewError(remote.Code(), remote.Message()).WithCause(remote.Unwrap())
	for _, detail := range remote.Details() {
		own = own.WithDetail(detail)
	}
	return own
}

// DialError is the cause of a call that failed for want of a connection.
// Nothing of that call was sent.
type DialError struct {
	Addr string
	Err  error
}

func (e *DialError) Error() string {
	cause := e.Err
	if op, ok := errors.AsType[*net.OpError](cause); ok {
		cause = op.Err // the rest repeats the address
	}
	return fmt.Sprintf("cannot connect to %s: %v", e.Addr, cause)
}

// Unwrap returns the network's error.
func (e *DialError) Unwrap() error { return e.Err }
