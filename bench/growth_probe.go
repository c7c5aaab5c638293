package main

import (
	"bytes"
	"context"
	"log"
	"regexp"
	"strconv"
	"time"
)

// probe takes a series of measurements of one cluster. After an error it takes no more.
type probe struct {
	*braidCluster
	ctx      context.Context
	label    string
	duration time.Duration
	figures  []figure
	err      error
}

func probing(label string, measure func(*probe)) func(context.Context, bench) ([]figure, error) {
	return onBraid(func(ctx context.Context, c *braidCluster, duration time.Duration) ([]figure, error) {
		p := &probe{braidCluster: c, ctx: ctx, label: label, duration: duration}
		measure(p)
		return p.figures, p.err
	})
}

func (p *probe) do(step func() error) time.Duration {
	start := time.Now()
	if p.err == nil {
		p.err = step()
	}
	return time.Since(start)
}

func (p *probe) note(what string, u unit, value float64) {
	if p.err == nil {
		f := figure{row{label: p.label + ": " + what, unit: u}, value}
		p.figures = append(p.figures, f)
		log.Printf("%s: %v", f.label, f)
	}
}

func (p *probe) time(what string, step func() error) { p.note(what, millis, p.do(step).Seconds()*1e3) }

func (p *probe) topic(name string) []string {
	p.do(func() error { return p.create(p.ctx, name) })
	return []string{name}
}

func (p *probe) cli(args ...string) func() error {
	return func() error { return output(p.command(p.ctx, args...)) }
}

// healthy waits until everything is available and fully replicated.
func (p *probe) healthy() error {
	return insist(p.ctx, time.Minute, func(context.Context) error {
		err := p.cli("cluster", "status")()
		if err != nil {
			time.Sleep(100 * time.Millisecond) // asking without pause would take a core from the healing
		}
		return err
	})
}

func (p *probe) peak() {
	var u usage
	p.do(func() (err error) { u, err = usageOf(p.servers); return err })
	p.note("peak memory", mebibytes, u.peakMiB)
}

func (p *probe) restart(i int) (err error) {
	p.servers[i].kill()
	if p.servers[i], err = p.serve(i); err != nil {
		return err
	}
	return p.awaitReady(p.ctx, p.servers[i])
}

// metric sums the series that match a pattern, over all nodes.
func (p *probe) metric(pattern string) (sum float64) {
	series := regexp.MustCompile(`^` + pattern + ` (\S+)\n`)
	for _, server := range p.servers {
		p.do(func() error {
			page, err := p.get(p.ctx, server, "/metrics")
			for line := range bytes.Lines(page) {
				if match := series.FindSubmatch(line); match != nil {
					value, _ := strconv.ParseFloat(string(match[1]), 64) // Prometheus's own format
					sum += value
				}
			}
			return err
		})
	}
	return sum
}
