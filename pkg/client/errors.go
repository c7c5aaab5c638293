package client

import (
	"errors"
	"strings"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/fault"
	"github.com/braid/braid/internal/rpc"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

// ErrClosed is the cause of whatever a client or consumer was closed before it could finish.
var ErrClosed = errors.New("the client or consumer is closed")

// Reason is the cause that the cluster gave for err, such as an unknown topic or an expired
// cursor. It is REASON_UNSPECIFIED if there is none.
func Reason(err error) logv1.Reason { return fault.Reason(err) }

// ProduceError says that records were not acknowledged.
type ProduceError struct {
	// Err is the cause.
	Err error
	// InDoubt is true if the records may be stored all the same, so that sending them again
	// may duplicate them. False means that they were refused.
	InDoubt bool
	// Stored lists, for a call with several records, the indexes of those that were stored.
	Stored []int
}

func (e *ProduceError) Error() string {
	if e.InDoubt {
		return "in doubt, and may be stored: " + describe(e.Err)
	}
	return "refused: " + describe(e.Err)
}

// Unwrap returns the cause.
func (e *ProduceError) Unwrap() error { return e.Err }

// describe is err's text without Connect's code, which the message says in words.
func describe(err error) string {
	if verdict, ok := errors.AsType[*connect.Error](err); ok && verdict.Message() != "" {
		return strings.Replace(err.Error(), verdict.Error(), verdict.Message(), 1)
	}
	return err.Error()
}

// final reports whether asking again, here or elsewhere, would bring the same error.
func final(err error) bool {
	if !rpc.Answered(err) {
		return false
	}
	switch connect.CodeOf(err) {
	case connect.CodeInvalidArgument, connect.CodeNotFound, connect.CodeAlreadyExists, connect.CodeOutOfRange,
		connect.CodePermissionDenied, connect.CodeUnauthenticated, connect.CodeUnimplemented, connect.CodeDataLoss:
		return true
	case connect.CodeFailedPrecondition, connect.CodeAborted:
		return Reason(err) != logv1.Reason_REASON_NOT_FORMED // a wiped node says so of a formed cluster
	default:
		return false
	}
}

// unsettled is the error of a call that changes something, and was not refused for good.
func unsettled(err error) error {
	if rpc.Answered(err) {
		return err
	}
	return connect.Errorf(connect.CodeUnavailable, "the call got no answer (%s) and may have taken effect; look before repeating it", describe(err)).WithCause(err)
}

// gaveUp is the error after retrying for limit. The last failure may be nil.
func gaveUp(limit time.Duration, last error) error {
	cause := "no answer"
	if last != nil {
		cause = describe(last)
	}
	return fault.With(
		connect.Errorf(connect.CodeUnavailable, "gave up after %s (%s); `braid cluster status` shows what is down", limit, cause).WithCause(last),
		&logv1.ErrorDetail{Reason: Reason(last)})
}
