package rebalancer

import (
	"context"
	"errors"
	"strings"

	"connectrpc.com/connect/v2"
)

// refusal is the holder's considered answer to a command: repeating it will not help.
func refusal(format string, args ...any) error {
	return connect.Errorf(connect.CodeFailedPrecondition, format, args...)
}

// verdict words a job's error for the caller. Whatever the job did not itself refuse may pass.
func verdict(err error) error {
	own, ok := err.(*connect.Error) //nolint:errorlint // a wrapped one is another service's verdict
	if err == nil || (ok && !own.IsRemote()) {
		return err
	}
	return connect.NewError(connect.CodeUnavailable, explain(err))
}

// explain gives an error, which may be several joined, on one line.
func explain(err error) string {
	if errors.Is(err, context.Canceled) {
		return errLeaseLost.Error()
	}
	return strings.ReplaceAll(err.Error(), "\n", "; ")
}
