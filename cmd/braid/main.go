// Braid runs and operates a durable, self-balancing log store.
//
// This package holds commands and flags only: internal/operator, internal/lines and
// the Go client do their work, and internal/render lays out their results.
// Run `braid help` for the list.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"connectrpc.com/connect/v2"
	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/gcpace"
)

// Exit codes. A command may define others, from 3 up.
const (
	exitFailure     = 1
	exitUsage       = 2
	exitInterrupted = 130
)

func main() { os.Exit(run()) }

func run() int {
	gcpace.Start()
	// A closed pipe becomes a write error, so that commands clean up.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	cmd, err := rootCommand().ExecuteContextC(ctx)
	return report(ctx, cmd, err)
}

// exitError ends the process with a chosen code. With no err it prints nothing.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string { return fmt.Sprint(e.err) }
func (e *exitError) Unwrap() error { return e.err }

// usageErrorf reports a mistake in the command line.
func usageErrorf(format string, args ...any) error {
	return &exitError{exitUsage, fmt.Errorf(format, args...)}
}

// report prints a command's error and returns its exit code.
func report(ctx context.Context, cmd *cobra.Command, err error) int {
	if err == nil || readerLeft(err) {
		return 0
	}
	if ctx.Err() != nil && (errors.Is(err, context.Canceled) || connect.CodeOf(err) == connect.CodeCanceled) {
		// The words around the cause say how far the work had come.
		before, after, found := strings.Cut(explain(err), context.Canceled.Error())
		if !found {
			before = ""
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "braid: %sinterrupted%s\n", before, after)
		return exitInterrupted
	}
	exit, ok := errors.AsType[*exitError](err)
	if !ok {
		exit = &exitError{exitFailure, err}
	}
	if exit.err != nil {
		printError(cmd.ErrOrStderr(), err)
	}
	if exit.code == exitUsage {
		fmt.Fprintf(cmd.ErrOrStderr(), "Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	return exit.code
}

// readerLeft reports whether standard output was a pipe that has been closed,
// as by `braid consume orders | head`.
func readerLeft(err error) bool {
	write, ok := errors.AsType[*fs.PathError](err)
	return ok && errors.Is(write, syscall.EPIPE)
}

func printError(w io.Writer, err error) { fmt.Fprintln(w, "braid:", explain(err)) }

// explain leaves out Connect's code, since the message says it in words.
func explain(err error) string {
	text := err.Error()
	if verdict, ok := errors.AsType[*connect.Error](err); ok && verdict.Message() != "" {
		text = strings.Replace(text, verdict.Error(), verdict.Message(), 1)
	}
	return text
}
