package operator

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/notify"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/gen/braid/rebalancer/v1/rebalancerv1connect"
)

const (
	pollInterval = 250 * time.Millisecond
	// newsInterval spaces out the progress of work that is one long call.
	newsInterval = 2 * time.Second
)

// tell writes a line of progress, unless it was the last one.
func (c *Cluster) tell(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); text != c.told {
		c.told = text
		fmt.Fprintln(c.cfg.Progress, text)
	}
}

// meanwhile runs news now and then, until stop is called.
func meanwhile(ctx context.Context, news func(context.Context)) (stop func()) {
	tasks := notify.NewTasks(ctx)
	tasks.Go(func(ctx context.Context) {
		for notify.Wait(ctx, nil, newsInterval) {
			news(ctx)
		}
	})
	return tasks.Stop
}

// insist makes a call that is safe to repeat, through any address, until it is served or refused,
// or patience has passed.
func (c *Cluster) insist[R any](ctx context.Context, patience time.Duration, call func() (R, error)) (res R, err error) {
	for deadline := time.Now().Add(patience); ; c.client = nil {
		if err = nil; c.client == nil {
			err = c.Connect(ctx)
		}
		if err == nil {
			res, err = call()
		}
		if err != nil && ctx.Err() != nil {
			return res, ctx.Err()
		}
		mayPass := connect.CodeOf(err) == connect.CodeUnavailable || errors.Is(err, errNobodyListens)
		if !mayPass || !time.Now().Before(deadline) {
			return res, err
		}
		c.tell("%s (trying again)", strings.TrimPrefix(err.Error(), connect.CodeUnavailable.String()+": "))
		if !notify.Wait(ctx, nil, pollInterval) {
			return res, ctx.Err()
		}
	}
}

// Status asks once.
func (c *Cluster) Status(ctx context.Context) (*rebalancerv1.GetStatusResponse, error) {
	return rebalancerv1connect.NewStatusServiceClient(c.client).GetStatus(ctx, &rebalancerv1.GetStatusRequest{})
}

// AwaitHealth returns the first healthy status, or the latest once wait has passed. It also waits
// for a node to listen, since it follows a restart.
func (c *Cluster) AwaitHealth(ctx context.Context, wait time.Duration) (*rebalancerv1.GetStatusResponse, error) {
	for deadline := time.Now().Add(wait); ; {
		status, err := c.insist(ctx, time.Until(deadline), func() (*rebalancerv1.GetStatusResponse, error) { return c.Status(ctx) })
		if err != nil || status.GetHealth() == rebalancerv1.Health_HEALTH_HEALTHY || !time.Now().Before(deadline) {
			return status, err
		}
		c.tell("waiting for the cluster to be healthy")
		if !notify.Wait(ctx, nil, pollInterval) {
			return nil, ctx.Err()
		}
	}
}

// watch returns the first status that done accepts, of those that show the given ring or a later one.
func (c *Cluster) watch(ctx context.Context, ringVersion uint64, done func(*rebalancerv1.GetStatusResponse) bool) (*rebalancerv1.GetStatusResponse, error) {
	for {
		status, err := c.insist(ctx, c.cfg.Timeout, func() (*rebalancerv1.GetStatusResponse, error) { return c.Status(ctx) })
		if err != nil || status.GetRingVersion() >= ringVersion && done(status) {
			return status, err
		}
		if !notify.Wait(ctx, nil, pollInterval) {
			return nil, ctx.Err()
		}
	}
}

// holdUp is a suffix for a line of progress, which says why the work may not be advancing.
func holdUp(status *rebalancerv1.GetStatusResponse) string {
	switch {
	case status.GetHolder() == "":
		return " (waiting for a lease holder)"
	case status.GetTrouble() != "":
		return " (" + status.GetTrouble() + ")"
	}
	return ""
}
