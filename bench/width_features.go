package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
)

const groupName = "bench"

// features are the other ways in and out: compression, groups, JSON lines and backups.
func features() []way {
	return []way{
		{
			name: "go-features", label: "Go client", legs: [2]string{"produce with zstd", "consume that in a group"}, bytes: 48 << 20,
			produce: timed(produceCompressed), consume: timed(pollInGroup),
		},
		{
			name: "grpc-group", label: "gRPC", legs: [2]string{"", "consume in a group"}, bytes: 48 << 20,
			produce: goClient().produce, consume: timed(streamInGroup),
		},
		{
			name: "cli-json", label: "CLI", legs: [2]string{"produce JSON lines", "consume JSON lines in a group"}, bytes: 32 << 20,
			produce: produceJSON, consume: timed(consumeJSON),
		},
		{
			name: "cli-backup", label: "CLI", legs: [2]string{"import", "export"}, bytes: 48 << 20,
			produce: importBackup, consume: timed(exportBackup),
		},
	}
}

func produceCompressed(ctx context.Context, t *trip) error {
	t.admin.producers.Store(t.topic, t.admin.Producer(t.topic, client.ProducerConfig{Compress: true}))
	return t.admin.stream(ctx, []string{t.topic}, t.records.size, t.records.take(t.n))
}

func pollInGroup(ctx context.Context, t *trip) error {
	member, err := t.admin.Join(ctx, t.topic, groupName, client.MemberConfig{})
	if err != nil {
		return err
	}
	for left := t.n; left > 0; member.Handled() {
		records, err := member.Poll(ctx, 1000)
		if left -= len(records); err != nil {
			return errors.Join(err, member.Close())
		}
	}
	return member.Close()
}

func streamInGroup(ctx context.Context, t *trip) error {
	caller := t.caller(t.entry, true)
	stream, err := logv1connect.NewLogServiceClient(caller).Consume(ctx, &logv1.ConsumeRequest{Topic: t.topic, Group: groupName})
	if err != nil {
		return err
	}
	defer stream.Close()
	for left := t.n; left > 0; {
		res, err := stream.Receive()
		if records := res.GetRecords(); len(records) > 0 {
			left -= len(records)
			_, err = logv1connect.NewGroupServiceClient(caller).Commit(ctx,
				&logv1.CommitRequest{Topic: t.topic, Group: groupName, Receipt: records[len(records)-1].GetReceipt()})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func produceJSON(ctx context.Context, t *trip) (time.Duration, error) {
	var lines bytes.Buffer
	for range t.n {
		fmt.Fprintf(&lines, `{"valueText": "%s"}`+"\n", t.records.next())
	}
	cmd, start := t.command(ctx, "produce", t.topic, "--format", "json"), time.Now()
	cmd.Stdin = &lines
	err := output(cmd)
	return time.Since(start), err
}

func consumeJSON(ctx context.Context, t *trip) error {
	cmd, printed := t.command(ctx, "consume", t.topic, "--format", "json", "--group", groupName), &lineCounter{}
	cmd.Stdout = printed
	if err := cmd.Run(); err != nil {
		return err
	}
	if printed.lines != t.n {
		return fmt.Errorf("%d records came as %d lines", t.n, printed.lines)
	}
	return nil
}

func (t *trip) backup() string { return filepath.Join(t.dir, "backup") }

func exportBackup(ctx context.Context, t *trip) error {
	return output(t.command(ctx, "topic", "export", t.topic, t.backup(), "--yes"))
}

func importBackup(ctx context.Context, t *trip) (time.Duration, error) {
	if _, err := goClient().produce(ctx, t); err != nil {
		return 0, err
	}
	if err := exportBackup(ctx, t); err != nil {
		return 0, err
	}
	if err := t.admin.DeleteTopic(ctx, t.topic); err != nil {
		return 0, err
	}
	start := time.Now()
	err := output(t.command(ctx, "topic", "import", t.topic, t.backup()))
	return time.Since(start), err
}
