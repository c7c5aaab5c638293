package sim_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
)

// drain has the group handle all that the topic holds.
func (s *groupStage) drain(handle func(*client.Delivery) error) error {
	return s.client.ConsumeGroup(s.t.Context(), groupTopic, stagedGroup, client.MemberConfig{StopAtEnd: true},
		func(_ context.Context, d *client.Delivery) error { return handle(d) })
}

func TestDescribeShowsTheRecordThatAHandlerFailsOnAndSkipPassesOnlyThat(t *testing.T) {
	withGroup(t, 4, func(t *testing.T, s *groupStage) {
		s.Produce(groupTopic, 50)
		all := s.ReadAll(groupTopic)
		poison, errPoison, handled := all[30], errors.New("cannot parse it"), 0
		fail := func() error { return errPoison }
		handle := func(d *client.Delivery) error {
			if string(d.Value[:len(poison.ID)+1]) == poison.ID+" " {
				return fail()
			}
			handled++
			return nil
		}
		time.Sleep(longEnough)
		require.ErrorIs(t, s.drain(handle), errPoison)
		described := s.describe()
		require.Equal(t, 50-handled, s.lag())
		require.GreaterOrEqual(t, described.GetLag().AsDuration(), longEnough)
		require.Equal(t, poison.Key, string(described.GetStuck().GetKey()))
		require.Contains(t, string(described.GetStuck().GetValue()), poison.ID+" ")
		require.Equal(t, "cannot parse it", described.GetStuck().GetObstacle().GetCause())

		fail = func() error { panic("cannot parse it") }
		require.Panics(t, func() { _ = s.drain(handle) })
		require.Equal(t, "the handler panicked", s.describe().GetStuck().GetObstacle().GetCause())

		for range 2 {
			require.NoError(t, s.client.SkipRecord(t.Context(), groupTopic, stagedGroup, described.GetStuck()))
		}
		require.NoError(t, s.drain(handle))
		require.Equal(t, 49, handled)
		described = s.describe()
		require.Nil(t, described.GetStuck())
		atEnd := &logv1.Waiting{Range: described.GetRanges()[0].GetRange(), Offset: described.GetRanges()[0].GetCommitted()}
		require.ErrorContains(t, s.client.SkipRecord(t.Context(), groupTopic, stagedGroup, atEnd), "is not waiting at a record")
	})
}

func TestAResetFencesMembersAndItsFormerCursorUndoesIt(t *testing.T) {
	withGroup(t, 1, func(t *testing.T, s *groupStage) {
		s.Produce(groupTopic, 10)
		time.Sleep(time.Second)
		between := client.AtTime(time.Now())
		s.Produce(groupTopic, 10)
		m := s.join(client.MemberConfig{})
		receipts, _ := take(t, m, 20)
		require.NoError(t, s.commit(receipts[14]))

		preview, err := s.client.PreviewReset(t.Context(), groupTopic, stagedGroup, between)
		require.NoError(t, err)
		require.EqualValues(t, 10, preview.GetGroup().GetLagRecords())
		require.NoError(t, s.commit(receipts[15]), "a dry run fences nobody")

		reset, err := s.client.ResetGroup(t.Context(), groupTopic, stagedGroup, between)
		require.NoError(t, err)
		require.Len(t, reset.GetFormer().GetMembers(), 1)
		requireReason(t, logv1.Reason_REASON_STALE_GENERATION, s.commit(receipts[19]))
		_, offsets := take(t, m, 1)
		require.EqualValues(t, 10, offsets[0])

		for lag, to := range map[int]client.Position{0: client.End(), 4: client.AtCursor(reset.GetFormer().GetCursor()), 20: client.Start()} {
			_, err = s.client.ResetGroup(t.Context(), groupTopic, stagedGroup, to)
			require.NoError(t, err)
			require.Equal(t, lag, s.lag())
		}
	})
}

func TestRetentionPassingAGroupIsAnErrorUntilItIsReset(t *testing.T) {
	withGroup(t, 1, func(t *testing.T, s *groupStage) {
		s.Produce(groupTopic, 10)
		m := s.join(client.MemberConfig{MaxUncommitted: 2})
		take(t, m, 2)
		s.History.AllowExpiry(groupTopic, 5*time.Second)
		_, err := s.client.UpdateTopic(t.Context(), groupTopic, &logv1.TopicSettings{RetentionAge: durationpb.New(5 * time.Second)})
		require.NoError(t, err)

		for range 2 {
			_, err = m.Poll(t.Context(), 1)
			requireReason(t, logv1.Reason_REASON_CURSOR_EXPIRED, err)
			require.ErrorContains(t, err, "braid group reset clicks billing --to start")
		}
		require.True(t, s.describe().GetGroup().GetExpired())
		_, err = s.client.ResetGroup(t.Context(), groupTopic, stagedGroup, client.Start())
		require.NoError(t, err)
		s.Produce(groupTopic, 1)
		_, offsets := take(t, m, 1)
		require.EqualValues(t, 10, offsets[0])
	})
}

func TestReceiptsAndCursorsThatAreGarbledOrOfAnotherTopicAreRefused(t *testing.T) {
	withGroup(t, 1, func(t *testing.T, s *groupStage) {
		foreign := func() (m *client.Member, receipt, cursor string) {
			s.CreateTopic("other", 1)
			require.NoError(t, s.client.Producer("other", client.ProducerConfig{}).Produce(t.Context(), client.Record{}))
			m, err := s.client.Join(t.Context(), "other", stagedGroup, client.MemberConfig{})
			require.NoError(t, err)
			receipts, _ := take(t, m, 1)
			cursor, err = s.client.Seek(t.Context(), "other", client.End())
			require.NoError(t, err)
			return m, receipts[0], cursor
		}
		m, receipt, cursor := foreign()
		require.NoError(t, s.client.DeleteTopic(t.Context(), "other"))
		foreign()
		_, err := m.Poll(t.Context(), 1)
		require.Equal(t, connect.CodeNotFound, connect.CodeOf(err), "%v", err)

		s.join(client.MemberConfig{})
		for _, topic := range []string{groupTopic, "other"} {
			for _, text := range []string{receipt, cursor, "nonsense"} {
				requireReason(t, logv1.Reason_REASON_BAD_CURSOR, s.client.Commit(t.Context(), topic, stagedGroup, text))
				_, err := s.client.ResetGroup(t.Context(), topic, stagedGroup, client.AtCursor(text))
				requireReason(t, logv1.Reason_REASON_BAD_CURSOR, err)
			}
		}
	})
}

func TestAGroupIsDeletedOnlyWithoutMembersAndThenBeginsAtTheStart(t *testing.T) {
	withGroup(t, 1, func(t *testing.T, s *groupStage) {
		s.Produce(groupTopic, 5)
		m := s.join(client.MemberConfig{StopAtEnd: true})
		take(t, m, 5)
		s.Produce(groupTopic, 5)
		require.ErrorContains(t, s.client.DeleteGroup(t.Context(), groupTopic, stagedGroup), "has members")
		m.Handled()
		_, err := m.Poll(t.Context(), 1)
		require.ErrorIs(t, err, io.EOF)
		require.Equal(t, 5, s.lag())

		require.NoError(t, s.client.DeleteGroup(t.Context(), groupTopic, stagedGroup))
		requireReason(t, logv1.Reason_REASON_UNKNOWN_GROUP, s.client.DeleteGroup(t.Context(), groupTopic, stagedGroup))
		_, offsets := take(t, s.join(client.MemberConfig{}), 1)
		require.Zero(t, offsets[0])
	})
}

func TestThePlainAPIStreamsThroughOneNodeAndCommitsThroughAnother(t *testing.T) {
	withGroup(t, 2, func(t *testing.T, s *groupStage) {
		s.Produce(groupTopic, 30)
		others := s.Others(s.Coordinator(groupTopic))
		stream, err := logv1connect.NewLogServiceClient(others[0].Conn()).Consume(t.Context(), &logv1.ConsumeRequest{
			Topic: groupTopic, Group: stagedGroup, MaxUncommitted: 10,
		})
		require.NoError(t, err)
		defer stream.Close()
		receive := func(count int) (receipt string) {
			for count > 0 {
				res, err := stream.Receive()
				require.NoError(t, err)
				for _, r := range res.GetRecords() {
					receipt, count = r.GetReceipt(), count-1
				}
			}
			require.Zero(t, count, "more than the bound")
			return receipt
		}
		commit := func(receipt string) error {
			_, err := logv1connect.NewGroupServiceClient(others[1].Conn()).Commit(t.Context(), &logv1.CommitRequest{Topic: groupTopic, Group: stagedGroup, Receipt: receipt})
			return err
		}
		require.NoError(t, commit(receive(10)))
		receipt := receive(10)
		s.Coordinator(groupTopic).Kill()
		require.NoError(t, commit(receipt))
		require.Equal(t, 10, s.lag())

		receipt = receive(10)
		for err == nil {
			_, err = stream.Receive()
		}
		requireReason(t, logv1.Reason_REASON_MEMBER_STALLED, err)
		requireReason(t, logv1.Reason_REASON_STALE_GENERATION, commit(receipt))
	})
}
