// Package fault makes and reads the log's errors, which carry a typed reason beside their
// Connect code. It must stay free of anything but that.
package fault

import (
	"errors"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectproto"
	"google.golang.org/protobuf/proto"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

// New makes an error with the code that belongs to reason.
func New(reason logv1.Reason, format string, args ...any) *connect.Error {
	return With(connect.Errorf(Code(reason), format, args...), &logv1.ErrorDetail{Reason: reason})
}

// NotFormed is the answer of a node that has no formed ring.
func NotFormed() *connect.Error {
	return New(logv1.Reason_REASON_NOT_FORMED, "the cluster is not formed yet: run `braid cluster init`")
}

// With attaches a detail to err.
func With(err *connect.Error, detail *logv1.ErrorDetail) *connect.Error {
	packed, packErr := connectproto.NewErrorDetail(detail)
	if packErr != nil {
		return err.WithCause(packErr)
	}
	return err.WithDetail(packed)
}

// Detail is the detail that err carries, or nil.
func Detail(err error) *logv1.ErrorDetail {
	connectErr, ok := errors.AsType[*connect.Error](err)
	if !ok {
		return nil
	}
	detail := &logv1.ErrorDetail{}
	for _, packed := range connectErr.Details() {
		if packed.Type == string(proto.MessageName(detail)) && proto.Unmarshal(packed.Value, detail) == nil {
			return detail
		}
	}
	return nil
}

// Reason is the reason that err carries, if any.
func Reason(err error) logv1.Reason { return Detail(err).GetReason() }

// Code is the Connect code of a reason. Unavailable ones pass by themselves, so callers retry them.
func Code(reason logv1.Reason) connect.Code {
	switch reason {
	case logv1.Reason_REASON_UNKNOWN_TOPIC, logv1.Reason_REASON_TOPIC_REPLACED, logv1.Reason_REASON_UNKNOWN_GROUP:
		return connect.CodeNotFound
	case logv1.Reason_REASON_BAD_CURSOR, logv1.Reason_REASON_INVALID_BATCH:
		return connect.CodeInvalidArgument
	case logv1.Reason_REASON_CURSOR_EXPIRED:
		return connect.CodeOutOfRange
	case logv1.Reason_REASON_NOT_FORMED, logv1.Reason_REASON_RANGE_CLOSED, logv1.Reason_REASON_OUT_OF_ORDER,
		logv1.Reason_REASON_SEQUENCE_REUSED, logv1.Reason_REASON_STALE_GENERATION, logv1.Reason_REASON_MEMBER_STALLED:
		return connect.CodeFailedPrecondition
	case logv1.Reason_REASON_FORGOTTEN:
		return connect.CodeAborted
	default:
		return connect.CodeUnavailable
	}
}
