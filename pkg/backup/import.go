package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/braid/braid/pkg/client"
	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/record"
)

const cleanUpTimeout = 15 * time.Second

var errOtherWriter = errors.New("something else wrote to the topic or reshaped it meanwhile")

// ImportConfig configures [Import]. The zero value restores the topic as it was.
type ImportConfig struct {
	// Topic is the name to give it, in place of the one that it had.
	Topic string
	// DefaultPlacement leaves out the topic's placement, for a cluster that cannot meet it.
	DefaultPlacement bool
}

// Import creates a topic from a backup. Nothing else may write to it until Import returns.
// If it fails, it deletes the topic, or else its error says that this is still to be done.
func Import(ctx context.Context, c *client.Client, in io.Reader, cfg ImportConfig) (Summary, error) {
	file, err := newReader(in)
	if err != nil {
		return Summary{}, err
	}
	im := &importer{client: c, file: file, summary: summarize(file.header, file.groups)}
	im.summary.Topic = cmp.Or(cfg.Topic, im.summary.Topic)
	settings := proto.CloneOf(cmp.Or(file.header.GetTopic().GetSettings(), &logv1.TopicSettings{}))
	if cfg.DefaultPlacement {
		settings.Placement = nil
	}
	settings.Importing = new(false)
	if err := im.create(ctx, settings); err != nil {
		return Summary{}, err
	}
	if err = im.fill(ctx, settings); err == nil {
		return im.summary, nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	if errors.Is(err, errOtherWriter) || im.discard(ctx) != nil { // another's records are not ours to delete
		return Summary{}, &IncompleteError{Topic: im.summary.Topic, Err: err}
	}
	return Summary{}, fmt.Errorf("nothing was imported: %w", err)
}

// IncompleteError says that an import failed, and has left the topic as far as it got.
type IncompleteError struct {
	Topic string
	Err   error
}

func (e *IncompleteError) Error() string {
	return fmt.Sprintf("topic %q is INCOMPLETE; delete it, and import again. The import failed with: %v", e.Topic, e.Err)
}

type importer struct {
	client     *client.Client
	file       *reader
	summary    Summary
	topicID    uint64
	translator *translator
	producer   *client.Producer // nil until the first batch
}

// discard deletes the topic, unless another import has taken the name since.
func (im *importer) discard(ctx context.Context) error {
	described, err := im.client.DescribeTopic(ctx, im.summary.Topic)
	if err == nil && described.GetTopic().GetId() == im.topicID {
		err = im.client.DeleteTopic(ctx, im.summary.Topic)
	}
	if client.Reason(err) == logv1.Reason_REASON_UNKNOWN_TOPIC {
		return nil
	}
	return err
}

// create makes the topic pinned and keeping everything, so that its offsets can be foretold.
func (im *importer) create(ctx context.Context, settings *logv1.TopicSettings) error {
	cursors := make([]cursor.Cursor, len(im.file.groups))
	for i, g := range im.file.groups {
		var err error
		if cursors[i], err = cursor.Parse(g.GetCursor()); err != nil {
			return im.file.damaged("a group's cursor is garbled")
		}
	}
	ranges := im.file.header.GetRanges()
	topic, err := im.client.CreateTopic(ctx, im.summary.Topic, &logv1.TopicSettings{
		MinRanges: &ranges, MaxRanges: &ranges, Importing: new(true), Placement: settings.GetPlacement(),
	})
	switch {
	case connect.CodeOf(err) == connect.CodeAlreadyExists:
		return connect.Errorf(connect.CodeAlreadyExists,
			"topic %q already exists, and an import only creates one; import under another name, or delete it first", im.summary.Topic)
	case connect.CodeOf(err) == connect.CodeFailedPrecondition && settings.GetPlacement() != nil:
		return fmt.Errorf("%w; or import with --default-placement", err)
	case err != nil:
		return err
	}
	im.topicID, im.translator = topic.GetId(), newTranslator(int(ranges), cursors)
	return nil
}

func (im *importer) fill(ctx context.Context, settings *logv1.TopicSettings) (err error) {
	if im.summary.Records, err = im.file.batches(func(batch record.Batch) error { return im.send(ctx, batch) }); err != nil {
		return err
	}
	if im.producer != nil {
		if err := im.producer.Flush(ctx); err != nil {
			return err
		}
	}
	groups, end := im.translator.finish()
	if found, err := im.client.Seek(ctx, im.summary.Topic, client.End()); err != nil {
		return err
	} else if found != (cursor.Cursor{Topic: im.topicID, Marks: end}).String() {
		return errOtherWriter
	}
	for i, g := range im.file.groups {
		at := cursor.Cursor{Topic: im.topicID, Marks: groups[i]}
		if _, err := im.client.ResetGroup(ctx, im.summary.Topic, g.GetName(), client.AtCursor(at.String())); err != nil {
			return err
		}
	}
	_, err = im.client.UpdateTopic(ctx, im.summary.Topic, settings)
	return err
}

func (im *importer) send(ctx context.Context, batch record.Batch) error {
	if im.producer == nil {
		im.producer = im.client.Producer(im.summary.Topic, client.ProducerConfig{Compress: batch.Compressed()})
	}
	records, err := batch.Records()
	if err != nil {
		return im.file.damaged(err.Error())
	}
	var (
		r        record.Record
		origin   = batch.Origin()
		appended = time.Unix(0, batch.Time())
		anchored bool
	)
	for offset := batch.Offset(); records.Next(&r); offset++ {
		if r.Timestamp.IsZero() {
			r.Timestamp = appended
		}
		if len(r.Key) == 0 && !anchored {
			im.producer.SetAnchor(origin.Anchor)
			anchored = true
		}
		if err := im.producer.Send(ctx, r); err != nil {
			return err
		}
		im.translator.add(origin.Hash(r.Key), offset)
	}
	if err := records.Err(); err != nil {
		return im.file.damaged(err.Error())
	}
	return nil
}
