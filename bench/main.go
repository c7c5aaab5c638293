// Command bench measures Braid beside NATS JetStream. For each workload it starts three
// processes of one, then of the other, on loopback, and prints the medians and their ratio.
// Whatever a workload writes is read back and compared. It needs Linux, for /proc.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// runTimeout bounds one run of one workload.
const runTimeout = 7 * time.Minute

type options struct {
	workloads *regexp.Regexp
	runs      int
	duration  time.Duration
	noPeer    bool
	dir       string
	chart     string
}

func main() {
	o := options{workloads: regexp.MustCompile("^compare/")}
	flag.Func("run", "the workloads to run, as a `regexp` over compare/, width/, growth/ and steady (default \"^compare/\")", func(s string) (err error) {
		o.workloads, err = regexp.Compile(s)
		return err
	})
	flag.IntVar(&o.runs, "runs", 3, "how many runs each median is taken from")
	flag.DurationVar(&o.duration, "duration", 3*time.Second, "how long a timed phase lasts")
	flag.BoolVar(&o.noPeer, "no-peer", false, "measure Braid alone")
	flag.StringVar(&o.dir, "dir", os.TempDir(), "where the data goes: it must be on the disk to be measured")
	flag.StringVar(&o.chart, "chart", "", "also draw the ratios in this SVG `file`")
	flag.Parse()
	log.SetFlags(0)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func run(ctx context.Context, o options) error {
	dir, err := os.MkdirTemp(o.dir, "braid-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	// Each is built with the dependencies of its own module.
	for module, program := range map[string]string{"..": "./cmd/braid", ".": "github.com/nats-io/nats-server/v2"} {
		if err := output(exec.CommandContext(ctx, "go", "-C", module, "build", "-o", dir, program)); err != nil {
			return err
		}
	}
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) { _, _ = io.Copy(io.Discard, req.Body) }))
	defer collector.Close()
	var results table
	for _, w := range slices.Concat(comparisons(), interfaces(collector.URL), growth()) {
		if !o.workloads.MatchString(w.name) {
			continue
		}
		contenders := []contender{{braidName, w.setup.start}, {natsName, startNATS}}
		if o.noPeer || !strings.HasPrefix(w.name, "compare/") {
			contenders = contenders[:1]
		}
		for range o.runs {
			for _, c := range contenders {
				figures, err := measure(ctx, w, c, dir, o.duration)
				if err != nil {
					return fmt.Errorf("%s on %s: %w", w.name, c.name, err)
				}
				log.Printf("%-28s %-6s %v", w.name, c.name, figures)
				results.add(c.name, figures)
			}
		}
	}
	results.print(os.Stdout)
	if o.chart != "" {
		return os.WriteFile(o.chart, results.chart(), 0o644)
	}
	return nil
}

// contender starts clusters of one system, with the programs in bin and their data in dir.
type contender struct {
	name  string
	start func(ctx context.Context, bin, dir string) (system, error)
}

// measure runs a workload once, on clusters of its own.
func measure(ctx context.Context, w workload, c contender, bin string, duration time.Duration) ([]figure, error) {
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	return w.run(ctx, bench{duration: duration, with: func(use func(system) error) error {
		data, err := os.MkdirTemp(bin, "data-")
		if err != nil {
			return err
		}
		defer discard(data)
		s, err := c.start(ctx, bin, data)
		if err != nil {
			return err
		}
		defer s.close()
		return use(s)
	}})
}

// discard frees the space of a run's files, so that the next run pays nothing for them. It leaves
// their names, since ext4 is slow to create files for a minute after many were deleted.
func discard(dir string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			_ = os.Truncate(path, 0) // the file is removed at the end in any case
		}
		return nil
	})
	syscall.Sync()
}
