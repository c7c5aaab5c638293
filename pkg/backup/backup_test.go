package backup_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/braid/braid/pkg/backup"
	"github.com/braid/braid/pkg/braidtest"
	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
)

func connect(t *testing.T, nodes int) *client.Client {
	c, err := client.New(client.Config{Addrs: braidtest.Start(t, braidtest.Nodes(nodes)).Addrs()})
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

// fill writes a topic through splits and merges. A record with no key names its producer in a header.
func fill(t *testing.T, c *client.Client, topic string, rng *rand.Rand, rounds int) {
	producers := []*client.Producer{c.Producer(topic, client.ProducerConfig{}), c.Producer(topic, client.ProducerConfig{Compress: true})}
	for round := range rounds {
		for i := range 40 {
			which := rng.IntN(len(producers))
			r := client.Record{Value: fmt.Append(nil, round, "-", i), Headers: []client.Header{{Name: "producer", Value: []byte{byte(which)}}}}
			if rng.IntN(4) > 0 {
				r.Key = fmt.Append(nil, "k", which, rng.IntN(20))
			}
			if rng.IntN(2) == 0 {
				r.Timestamp = time.Unix(int64(i), 7)
			}
			require.NoError(t, producers[which].Send(t.Context(), r))
		}
		for _, p := range producers {
			require.NoError(t, p.Flush(t.Context()))
		}
		reshape := c.SplitRange
		if round%3 == 2 {
			reshape = c.MergeRanges
		}
		_, err := reshape(t.Context(), topic, 0)
		require.NoError(t, err)
	}
}

// read gives the orders after a position, as the sequences whose order is promised.
func read(t *testing.T, c *client.Client, from client.Position) map[string][]client.Record {
	consumer, err := c.Consumer(t.Context(), "orders", client.ConsumerConfig{From: from})
	require.NoError(t, err)
	defer consumer.Close()
	sequences := map[string][]client.Record{}
	for {
		d, err := consumer.Next(t.Context())
		if errors.Is(err, io.EOF) {
			return sequences
		}
		require.NoError(t, err)
		name := fmt.Sprintf("%s/%v", d.Key, d.Headers)
		sequences[name] = append(sequences[name], d.Record)
	}
}

// advance has a group commit some records, from whichever ranges come first.
func advance(t *testing.T, c *client.Client, topic, group string, records int) {
	m, err := c.Join(t.Context(), topic, group, client.MemberConfig{})
	require.NoError(t, err)
	for records > 0 {
		polled, err := m.Poll(t.Context(), records)
		require.NoError(t, err)
		records -= len(polled)
		m.Handled()
	}
	require.NoError(t, m.Close())
}

func export(t *testing.T, c *client.Client, topic string) []byte {
	var file bytes.Buffer
	_, err := backup.Export(t.Context(), c, topic, &file)
	require.NoError(t, err)
	return file.Bytes()
}

func TestAnotherClusterGetsTheSettingsTheRecordsAndWhatEachGroupHasLeft(t *testing.T) {
	source, target, rng := connect(t, 1), connect(t, 1), rand.New(rand.NewPCG(1, 2))
	created, err := source.CreateTopic(t.Context(), "orders", &logv1.TopicSettings{MaxRanges: proto.Uint32(9), RetentionBytes: proto.Uint64(1 << 30), RetentionAge: durationpb.New(time.Hour)})
	require.NoError(t, err)
	fill(t, source, "orders", rng, 8)
	for _, records := range []int{0, 17, 40, 95, 130, 177, 200, 251, 319, 320} {
		advance(t, source, "orders", fmt.Sprint("at", records), records)
	}

	summary, err := backup.Import(t.Context(), target, bytes.NewReader(export(t, source, "orders")), backup.ImportConfig{})
	require.NoError(t, err)
	require.Equal(t, backup.Summary{Topic: "orders", Records: 320, Groups: 10}, summary)
	described, err := target.DescribeTopic(t.Context(), "orders")
	require.NoError(t, err)
	require.True(t, proto.Equal(created.GetSettings(), described.GetTopic().GetSettings()), "%v", described.GetTopic())
	require.Equal(t, read(t, source, client.Start()), read(t, target, client.Start()))

	before, err := source.ListGroups(t.Context(), "orders")
	require.NoError(t, err)
	after, err := target.ListGroups(t.Context(), "orders")
	require.NoError(t, err)
	require.Len(t, after, len(before))
	for i, g := range before {
		require.Equal(t, g.GetName(), after[i].GetName())
		require.Equal(t, read(t, source, client.AtCursor(g.GetCursor())), read(t, target, client.AtCursor(after[i].GetCursor())), g.GetName())
	}
}

func TestNoPartOfABackupPassesForTheWhole(t *testing.T) {
	c := connect(t, 1)
	_, err := c.CreateTopic(t.Context(), "orders", nil)
	require.NoError(t, err)
	fill(t, c, "orders", rand.New(rand.NewPCG(1, 2)), 1)
	advance(t, c, "orders", "billing", 5)
	file := export(t, c, "orders")
	verify := func(data []byte) error {
		_, err := backup.Verify(t.Context(), bytes.NewReader(data))
		return err
	}
	flipped := func(at int) []byte {
		data := bytes.Clone(file)
		data[at] ^= 4
		return data
	}

	t.Run("any cut or flipped bit is found", func(t *testing.T) {
		require.NoError(t, verify(file))
		require.ErrorIs(t, verify(nil), backup.ErrNotBackup)
		require.ErrorIs(t, verify(flipped(0)), backup.ErrNotBackup)
		require.ErrorContains(t, verify(flipped(8)), "format version 5")
		require.ErrorIs(t, verify(append(bytes.Clone(file), file...)), backup.ErrDamaged)
		for at := 12; at < len(file); at++ {
			require.ErrorIs(t, verify(file[:at]), backup.ErrTruncated)
			require.ErrorIs(t, verify(flipped(at)), backup.ErrDamaged)
		}
	})

	t.Run("an import that fails leaves no topic", func(t *testing.T) {
		almost := file[:len(file)-1]
		for _, in := range []io.Reader{
			bytes.NewReader(almost), bytes.NewReader(flipped(len(file) - 40)),
			io.MultiReader(bytes.NewReader(almost), iotest.ErrReader(context.Canceled)),
		} {
			_, err := backup.Import(t.Context(), c, in, backup.ImportConfig{Topic: "copy"})
			require.ErrorContains(t, err, "nothing was imported")
			_, err = c.DescribeTopic(t.Context(), "copy")
			require.Equal(t, logv1.Reason_REASON_UNKNOWN_TOPIC, client.Reason(err))
		}
	})

	t.Run("an import leaves an existing topic alone", func(t *testing.T) {
		before := read(t, c, client.Start())
		_, err := backup.Import(t.Context(), c, bytes.NewReader(file), backup.ImportConfig{})
		require.ErrorContains(t, err, "already exists")
		require.Equal(t, before, read(t, c, client.Start()))
	})

	t.Run("an import notices another writer", func(t *testing.T) {
		intruder := readerFunc(func([]byte) (int, error) {
			require.NoError(t, c.Producer("copy", client.ProducerConfig{}).Produce(t.Context(), client.Record{}))
			return 0, io.EOF
		})
		_, err := backup.Import(t.Context(), c, io.MultiReader(bytes.NewReader(file), intruder), backup.ImportConfig{Topic: "copy"})
		require.ErrorContains(t, err, "something else wrote")
		described, err := c.DescribeTopic(t.Context(), "copy")
		require.NoError(t, err, "the other writer's record is kept")
		require.True(t, described.GetTopic().GetSettings().GetImporting())
	})
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(into []byte) (int, error) { return f(into) }

func TestAPlacementThatTheTargetCannotMeetCanBeLeftOut(t *testing.T) {
	source, target := connect(t, 2), connect(t, 1)
	_, err := source.CreateTopic(t.Context(), "empty", &logv1.TopicSettings{Placement: &topologyv1.Policy{Replicas: 2}})
	require.NoError(t, err)
	file := export(t, source, "empty")
	_, err = backup.Import(t.Context(), target, bytes.NewReader(file), backup.ImportConfig{})
	require.ErrorContains(t, err, "--default-placement")
	_, err = backup.Import(t.Context(), target, bytes.NewReader(file), backup.ImportConfig{DefaultPlacement: true})
	require.NoError(t, err)
}

func TestAFailedExportLeavesTheFormerFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "orders.braid")
	write := func(text string, outcome error) error {
		return backup.WriteFile(path, func(out io.Writer) error {
			_, err := io.WriteString(out, text)
			return errors.Join(err, outcome)
		})
	}
	require.NoError(t, write("whole", nil))
	require.ErrorIs(t, write("part", io.ErrUnexpectedEOF), io.ErrUnexpectedEOF)
	kept, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, "whole", string(kept))
	files, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	require.Len(t, files, 1)
}
