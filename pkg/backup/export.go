package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/braid/braid/pkg/client"
	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

// Export writes a backup of all that a topic holds now. Producers and consumers may carry on.
// After an error, what has been written is refused as cut short.
func Export(ctx context.Context, c *client.Client, topic string, out io.Writer) (Summary, error) {
	// The groups come first, so that none is beyond the end of what is read.
	live, err := c.ListGroups(ctx, topic)
	if err != nil {
		return Summary{}, err
	}
	described, err := c.DescribeTopic(ctx, topic)
	if err != nil {
		return Summary{}, err
	}
	if described.GetTopic().GetSettings().GetImporting() {
		return Summary{}, fmt.Errorf("topic %q holds only part of an import; let that finish, or delete the topic and import it again", topic)
	}
	consumer, err := c.Consumer(ctx, topic, client.ConsumerConfig{})
	if err != nil {
		return Summary{}, err
	}
	defer consumer.Close()

	header := &logv1.BackupHeader{Topic: described.GetTopic(), ExportTime: timestamppb.Now(), Ranges: described.GetTopic().GetRanges()}
	var (
		groups  []*logv1.BackupGroup
		expired []string
	)
	for _, g := range live {
		if g.GetExpired() {
			expired = append(expired, g.GetName())
			continue
		}
		at, err := cursor.Parse(g.GetCursor())
		if err != nil || at.Topic != described.GetTopic().GetId() {
			return Summary{}, fmt.Errorf("topic %q was deleted and created again as the export began; export it again", topic)
		}
		header.Ranges = max(header.GetRanges(), rangesFor(at, described.GetRanges()))
		groups = append(groups, &logv1.BackupGroup{Name: g.GetName(), Cursor: g.GetCursor()})
	}

	summary := summarize(header, groups)
	summary.Expired = expired
	summary.Records, err = write(ctx, newWriter(out), header, groups, consumer)
	return summary, err
}

// WriteFile has export fill a file, which takes the place of path only once it is whole and synced.
func WriteFile(path string, export func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%q is not a regular file; name one, or write to standard output", path)
	}
	dir := filepath.Dir(path)
	file, err := os.CreateTemp(dir, filepath.Base(path)+".partial-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err = export(file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	directory, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(directory.Sync(), directory.Close())
}

func write(ctx context.Context, w *writer, header *logv1.BackupHeader, groups []*logv1.BackupGroup, consumer *client.Consumer) (records uint64, _ error) {
	if err := w.message(kindHeader, header); err != nil {
		return 0, err
	}
	for _, g := range groups {
		if err := w.message(kindGroup, g); err != nil {
			return 0, err
		}
	}
	for {
		batch, err := consumer.NextBatch(ctx)
		if errors.Is(err, io.EOF) {
			break
		}
		if client.Reason(err) == logv1.Reason_REASON_CURSOR_EXPIRED {
			return records, fmt.Errorf("retention removed records of topic %q before they were exported; export again, or lengthen it meanwhile", header.GetTopic().GetName())
		} else if err != nil {
			return records, err
		}
		if err := w.frame(kindBatch, batch); err != nil {
			return records, err
		}
		records += uint64(batch.Count())
	}
	if err := w.message(kindTrailer, &logv1.BackupTrailer{Records: records}); err != nil {
		return records, err
	}
	return records, w.out.Flush()
}
