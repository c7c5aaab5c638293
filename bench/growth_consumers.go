package main

import "context"

// readersPerClient is how many readers of a popular topic share connections.
const readersPerClient = 10

// follow reads a topic's first n records as they come.
type follow func(ctx context.Context, topic string, n int) error

// withConsumers is fanOut for the Go client.
func withConsumers(p *probe, n int) {
	fanOut(p, n, func(int) (follow, error) {
		conn, err := p.dial()
		return func(ctx context.Context, topic string, n int) error {
			return conn.read(ctx, topic, n, nil, func([]byte) {})
		}, err
	})
}

// withSubscribers is fanOut for gRPC, through each node in turn.
func withSubscribers(p *probe, n int) {
	fanOut(p, n, func(client int) (follow, error) {
		log := p.log(p.servers[client%nodes], true)
		return func(ctx context.Context, topic string, n int) error { return subscribe(ctx, log, topic, n) }, nil
	})
}

// fanOut has n readers each get every record of one topic, which is written meanwhile in small batches.
func fanOut(p *probe, n int, connect func(client int) (follow, error)) {
	const total, batch = 2000, 10
	records, topics := newSource(1<<10), p.topic("popular")
	clients := make([]follow, n/readersPerClient)
	for i := range clients {
		p.do(func() (err error) { clients[i], err = connect(i); return err })
	}
	elapsed := p.do(func() error {
		return together(p.ctx, n+1, func(ctx context.Context, i int) error {
			if i < n {
				return clients[i/readersPerClient](ctx, topics[0], total)
			}
			for range total / batch {
				if err := p.admin.stream(ctx, topics, records.size, records.take(batch)); err != nil {
					return err
				}
			}
			return nil
		})
	})
	p.note("delivered", perSecond, float64(n*total)/elapsed.Seconds())
	p.peak()
	p.do(func() error { return records.verify(p.ctx, p.admin, topics) })
}
