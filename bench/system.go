package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/prometheus/procfs"
)

const nodes = 3

// system is a running cluster of three processes that keep three synced copies of everything.
type system interface {
	create(ctx context.Context, topic string) error
	// connect opens a client with connections of its own, placed as well as it can be for topic.
	connect(ctx context.Context, topic string) (connection, error)
	// width is over how many topics, each with its own client, the system takes a stream fastest.
	width() int
	// suspects is how many different processes must each be made to fail to find the worst
	// failover, and suspect gives one of them for topic.
	suspects() int
	suspect(i int, topic string) *process
	processes() []*process
	close()
}

// connection is one client. Only write may be called concurrently.
type connection interface {
	// stream writes records to the topics in turn, as fast as it can, until next gives nil.
	// It returns once all are acknowledged.
	stream(ctx context.Context, topics []string, size int, next func() []byte) error
	// write stores one record and waits for its acknowledgement.
	write(ctx context.Context, topic string, value []byte) error
	// persist is write through any failure, storing the record once.
	persist(ctx context.Context, topic string, value []byte) error
	// send begins to store one record.
	send(ctx context.Context, topic string, value []byte) error
	// read hands over a topic's first n records as they come. It calls started once it is reading.
	read(ctx context.Context, topic string, n int, started func(), handle func([]byte)) error
	// count is how many records a topic holds.
	count(ctx context.Context, topic string) (int, error)
}

// process is a server that this program started.
type process struct {
	*exec.Cmd
	name, addr string
}

func startProcess(name, addr, logFile string, cmd *exec.Cmd) (*process, error) {
	out, err := os.OpenFile(logFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = out, out, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return &process{cmd, name, addr}, cmd.Start()
}

func (p *process) kill() {
	// Either fails only because the process has ended, which is the aim.
	_ = p.Process.Kill()
	_ = p.Wait()
}

// usage is what processes consume, each on average.
type usage struct {
	cpuSeconds, residentMiB, peakMiB, files float64
}

func usageOf(processes []*process) (u usage, err error) {
	for _, p := range processes {
		proc, err := procfs.NewProc(p.Process.Pid)
		if err != nil {
			return u, err
		}
		stat, statErr := proc.Stat()
		status, statusErr := proc.NewStatus()
		files, filesErr := proc.FileDescriptorsLen()
		if err := errors.Join(statErr, statusErr, filesErr); err != nil {
			return u, err
		}
		share := 1 / float64(len(processes))
		u.cpuSeconds += stat.CPUTime() * share
		u.residentMiB += float64(status.VmRSS) / (1 << 20) * share
		u.peakMiB = max(u.peakMiB, float64(status.VmHWM)/(1<<20))
		u.files += float64(files) * share
	}
	return u, nil
}

func freeAddrs(n int) (addrs []string, err error) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close() // only at the end, so that no port comes twice
		addrs = append(addrs, listener.Addr().String())
	}
	return addrs, nil
}

// insist repeats attempt, each time for at most limit, until it succeeds or a minute has passed.
func insist(ctx context.Context, limit time.Duration, attempt func(context.Context) error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return struct{}{}, attempt(ctx)
	}, backoff.WithBackOff(backoff.NewConstantBackOff(5*time.Millisecond)), backoff.WithMaxElapsedTime(time.Minute))
	return err
}

func output(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", strings.Join(cmd.Args, " "), err, out)
	}
	return nil
}
