package client

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	"github.com/braid/braid/pkg/keyspace"
)

const (
	// concurrentRoutes bounds a client's questions for routes. One that has taken routeTurn
	// counts no longer, so that unavailable topics do not hold up the rest.
	concurrentRoutes = 64
	routeTurn        = time.Second
)

// route is the way to a range's open segment. It is immutable.
type route struct {
	topicID uint64
	span    keyspace.Span
	segment uint64
	stream  *appendStream
}

// routeFor is a known route for all of span, or nil.
func (p *Producer) routeFor(span keyspace.Span) *route {
	for _, r := range p.routes {
		if r.span.Covers(span) {
			return r
		}
	}
	return nil
}

func (p *Producer) forgetRoutes(span keyspace.Span) {
	p.routes = slices.DeleteFunc(p.routes, func(r *route) bool { return r.span.Overlaps(span) })
}

// unroute drops a route that has failed. The whole queue will go again along the next one.
func (l *lane) unroute(cause error) {
	l.producer.routes = slices.DeleteFunc(l.producer.routes, func(r *route) bool { return r == l.route })
	l.route, l.sent, l.listed = nil, 0, false
	l.pause = l.trouble.note(cause)
}

// findRoute has a goroutine ask the cluster, once and then for as long as the lane has no route.
// Asking makes the coordinator check the primary, so it is also what sets off a failover.
func (l *lane) findRoute() {
	if l.routing {
		return
	}
	p := l.producer
	l.routing = p.client.tasks.Go(func(ctx context.Context) {
		p.mu.Lock()
		defer p.unlock()
		for first := true; len(l.queue) > 0 && (first || l.route == nil); first = false {
			l.askRoute(ctx)
		}
		l.routing = false
	})
	if !l.routing {
		l.fail(ErrClosed)
	}
}

// askRoute asks once. It is called with the lock held, and releases it meanwhile.
func (l *lane) askRoute(ctx context.Context) {
	p, head := l.producer, l.queue[0]
	request := &logv1.RouteRequest{Topic: p.topic, Hash: head.hash}
	// A batch that no topic has seen may go to a new topic of the same name.
	if slices.ContainsFunc(l.queue, func(b *batch) bool { return b.doubts > 0 }) {
		request.TopicId = l.topicID
	}
	question := routeCall(logv1connect.RouteServiceClient.Route, request)
	question.deadline, question.cause = head.deadline, l.trouble.last
	if !time.Now().Before(head.deadline) {
		if l.route != nil {
			l.unroute(errSilent)
		}
		l.fail(gaveUp(p.client.timeout, l.trouble.last))
		return
	}
	if l.route != nil {
		p.client.entries.failed(l.route.stream.addr) // a silent primary is not the one to ask
	}
	pause := l.pause
	l.pause = 0

	p.unlock()
	if pause > 0 {
		notify.Wait(ctx, nil, pause)
	}
	found, err := p.client.findRoute(ctx, question)
	p.mu.Lock()

	switch {
	case ctx.Err() != nil:
		l.fail(ErrClosed)
	case err == nil:
		l.follow(found)
	case len(l.queue) > 0 && l.queue[0] == head:
		p.forgetRoutes(l.span)
		l.route, l.listed = nil, false
		l.fail(err)
	}
}

func (c *Client) findRoute(ctx context.Context, q question[*logv1.RouteResponse]) (*route, error) {
	var response *logv1.RouteResponse
	err := c.routing.Do(ctx, func() (err error) {
		response, err = q.ask(ctx, c)
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(response.GetNodes()) == 0 {
		return nil, errors.New("the cluster named a segment with no primary")
	}
	for _, node := range response.GetNodes() {
		c.network.learn(node)
	}
	return &route{
		topicID: response.GetTopicId(), span: cursor.Span(response.GetRange()), segment: response.GetSegment(),
		stream: c.stream(c.network.reach(ctx, response.GetNodes()[0])),
	}, nil
}

// follow acts on the route that the cluster has named for one of the lane's keys.
func (l *lane) follow(found *route) {
	switch old := l.route; {
	case old == nil:
	case old.topicID == found.topicID && old.segment == found.segment:
		if old.stream.silence() >= abandonAfter {
			old.stream.abandon()
		}
		return
	case old.stream != found.stream:
		old.stream.desert()
	}
	p := l.producer
	p.forgetRoutes(found.span)
	p.routes = append(p.routes, found)
	l.route, l.sent, l.listed, l.heard, l.pause = nil, 0, false, time.Now(), 0
	if !found.span.Covers(l.span) {
		if len(l.queue) > 0 {
			l.halve()
		}
		return
	}
	l.route = found
	l.advance()
}
