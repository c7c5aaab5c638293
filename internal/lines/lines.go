// Package lines moves records between a topic and a stream of lines, one record to a line.
// It must never alter a line to make it fit: one that is not a record stops the run.
package lines

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/braid/braid/pkg/client"
)

const bufferBytes = 256 << 10

// Format says how a line holds a record.
type Format interface {
	// Parse reads a line that has no line feed, and reports false if it holds no record.
	// The record may share the line's bytes.
	Parse(line []byte) (client.Record, bool, error)
	// Append adds a record's line, with its line feed, to dst.
	Append(dst []byte, d *client.Delivery) []byte
	// MaxLineBytes is the longest line that can hold a record.
	MaxLineBytes() int
}

// Produce stores a record for each line of in, and returns how many were acknowledged. The last
// line needs no line feed. At a bad line it stores those before it, and stops.
//
// When ctx ends it returns at once, and leaves a read of in that is under way to end by itself.
func Produce(ctx context.Context, producer *client.Producer, in io.Reader, format Format) (uint64, error) {
	sent := make(chan error, 1)
	go func() { sent <- send(ctx, producer, in, format) }()
	var err error
	select {
	case err = <-sent:
	case <-ctx.Done():
		err = ctx.Err()
	}
	// An earlier record's failure matters more than the line that met it, or a bad one after it.
	if failure := producer.Flush(ctx); failure != nil {
		err = failure
	}
	stored := producer.Stored()
	switch {
	case err == nil:
		return stored, nil
	case stored == 1:
		return stored, fmt.Errorf("%w; 1 record was stored", err)
	}
	return stored, fmt.Errorf("%w; %d records were stored", err, stored)
}

func send(ctx context.Context, producer *client.Producer, in io.Reader, format Format) error {
	lines := scanner{in: bufio.NewReaderSize(in, bufferBytes), limit: format.MaxLineBytes()}
	for number := 1; ; number++ {
		line, err := lines.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		var (
			r  client.Record
			ok bool
		)
		if err == nil {
			r, ok, err = format.Parse(line)
		}
		if ok {
			err = producer.Send(ctx, r)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
}

// scanner cuts a stream at line feeds. Unlike bufio.Scanner, it does not pass off what came
// before a read error as a line.
type scanner struct {
	in    *bufio.Reader
	limit int
	long  []byte // gathers a line that exceeds the buffer
	ended bool   // a terminal would wait for more after its end of file
}

// next returns a line that is valid until the following call.
func (s *scanner) next() ([]byte, error) {
	if s.ended {
		return nil, io.EOF
	}
	line, err := s.in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		s.long = append(s.long[:0], line...)
		for errors.Is(err, bufio.ErrBufferFull) && len(s.long) <= s.limit {
			line, err = s.in.ReadSlice('\n')
			s.long = append(s.long, line...)
		}
		line = s.long
	}
	switch {
	case err == nil:
		return line[:len(line)-1], nil
	case errors.Is(err, bufio.ErrBufferFull):
		return nil, errors.New("the line is too long: a record may hold 8 MiB; split it, or store it elsewhere and send a reference")
	case errors.Is(err, io.EOF) && len(line) > 0:
		s.ended = true
		return line, nil
	}
	return nil, err
}

// Consume writes a line for each record until the consumer ends or, if limit is not 0, that
// many are written. Whatever it has taken from the consumer is written when it returns, unless
// writing failed.
func Consume(ctx context.Context, consumer *client.Consumer, out io.Writer, format Format, limit uint64) error {
	buffer := make([]byte, 0, 2*bufferBytes)
	for count := uint64(1); ; count++ {
		d, err := consumer.Next(ctx)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			buffer = format.Append(buffer, d)
		}
		done := err != nil || count == limit
		if len(buffer) >= bufferBytes || len(buffer) > 0 && (done || !consumer.Buffered()) {
			if _, err := out.Write(buffer); err != nil {
				return err
			}
			buffer = buffer[:0]
		}
		if done {
			return err
		}
	}
}
