package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// lines writes the trip's records to a file, one to a line, and opens that.
func (t *trip) lines() (*os.File, error) {
	text := make([]byte, 0, t.n*(t.records.size+1))
	for range t.n {
		text = append(append(text, t.records.next()...), '\n')
	}
	path := filepath.Join(t.dir, "lines")
	if err := os.WriteFile(path, text, 0o644); err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return file, file.Sync() // now, and not while the cluster is timed
}

// lineCounter is the far end of a pipe.
type lineCounter struct{ lines, bytes int }

func (c *lineCounter) Write(p []byte) (int, error) {
	c.lines, c.bytes = c.lines+bytes.Count(p, []byte("\n")), c.bytes+len(p)
	return len(p), nil
}

// commandLine is timed with the start of its process.
func commandLine() way {
	produce := func(ctx context.Context, t *trip) (time.Duration, error) {
		file, err := t.lines()
		if err != nil {
			return 0, err
		}
		defer file.Close()
		cmd, start := t.command(ctx, "produce", t.topic), time.Now()
		cmd.Stdin = file
		err = output(cmd)
		return time.Since(start), err
	}
	consume := func(ctx context.Context, t *trip) error {
		cmd, printed := t.command(ctx, "consume", t.topic), &lineCounter{}
		cmd.Stdout, cmd.Stderr = printed, os.Stderr
		if err := cmd.Run(); err != nil || *printed != (lineCounter{t.n, t.n * (t.records.size + 1)}) {
			return errors.Join(err, fmt.Errorf("%d records came as %d lines of %d bytes", t.n, printed.lines, printed.bytes))
		}
		return nil
	}
	return way{name: "cli", label: "CLI", bytes: goClient().bytes, produce: produce, consume: timed(consume)}
}

func pythonSDK() way {
	return sdk("python", "Python SDK", 48<<20, "env", "PYTHONPATH=sdk/python/src", "bin/python/bin/python", "bench/sdk/throughput.py")
}

func typeScriptSDK() way {
	return sdk("typescript", "TypeScript SDK", 24<<20, "node", "bench/sdk/throughput.ts")
}

// sdk runs a script of the sdk directory, from the repository's root. The script prints how long it took.
func sdk(name, label string, volume int, program string, args ...string) way {
	run := func(ctx context.Context, t *trip, input *os.File, direction string) (time.Duration, error) {
		if err := output(exec.CommandContext(ctx, "make", "-C", "..", "sdk-tools", "sdk/typescript/dist")); err != nil {
			return 0, err
		}
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Args = append(cmd.Args, direction, t.entry.addr, t.topic, fmt.Sprint(t.records.size), fmt.Sprint(t.n))
		cmd.Dir, cmd.Stderr = "..", os.Stderr
		if input != nil {
			cmd.Stdin = input
		}
		took, err := cmd.Output()
		if err != nil {
			return 0, err
		}
		return time.ParseDuration(strings.TrimSpace(string(took)))
	}
	produce := func(ctx context.Context, t *trip) (time.Duration, error) {
		file, err := t.lines()
		if err != nil {
			return 0, err
		}
		defer file.Close()
		return run(ctx, t, file, "produce")
	}
	consume := func(ctx context.Context, t *trip) (time.Duration, error) { return run(ctx, t, nil, "consume") }
	return way{name: name, label: label, bytes: volume, produce: produce, consume: consume}
}
