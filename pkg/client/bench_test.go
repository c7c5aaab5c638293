package client_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/pkg/braidtest"
	"github.com/braid/braid/pkg/client"
)

// BenchmarkRecord runs a node in the same process, so it is for profiles and for counting
// allocations. `make bench` measures rates.
func BenchmarkRecord(b *testing.B) {
	c, err := client.New(client.Config{Addrs: braidtest.Start(b, braidtest.Nodes(1)).Addrs()})
	require.NoError(b, err)
	defer c.Close()
	for _, size := range []int{100, 1024} {
		ctx, name := b.Context(), fmt.Sprint("bench.", size)
		_, err := c.CreateTopic(ctx, name, nil)
		require.NoError(b, err)
		p, record := c.Producer(name, client.ProducerConfig{}), client.Record{Key: []byte("key"), Value: make([]byte, size)}
		require.NoError(b, p.Produce(ctx, record))

		b.Run(fmt.Sprintf("send %d B", size), func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(size))
			for b.Loop() {
				if err := p.Send(ctx, record); err != nil {
					b.Fatal(err)
				}
			}
			require.NoError(b, p.Flush(ctx))
		})
		b.Run(fmt.Sprintf("read %d B", size), func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(size))
			for left := b.N; left > 0; {
				consumer, err := c.Consumer(ctx, name, client.ConsumerConfig{})
				require.NoError(b, err)
				for range min(left, int(p.Stored())) {
					if _, err := consumer.Next(ctx); err != nil {
						b.Fatal(err)
					}
					left--
				}
				consumer.Close()
			}
		})
	}
}
