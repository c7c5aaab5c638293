package main

import (
	"context"
	"io"
	"strings"
	"testing"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectinprocess"
	"github.com/stretchr/testify/require"

	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/gen/braid/membership/v1/membershipv1connect"
)

// views sends one list of members after another, with a cache server for each letter.
type views struct {
	membershipv1connect.UnimplementedMembershipServiceHandler
	servers []string
}

func (v views) WatchMembers(_ context.Context, _ *membershipv1.WatchMembersRequest, stream membershipv1connect.MembershipServiceWatchMembersServerStream) error {
	for _, servers := range v.servers {
		view := &membershipv1.WatchMembersResponse{}
		for _, id := range servers {
			view.Members = append(view.Members, &membershipv1.Member{Id: string(id), Attributes: map[string]string{"cache": "on"}})
		}
		if err := stream.Send(view); err != nil {
			return err
		}
	}
	return nil
}

func TestEveryKeyOutlivesTheServersThatFirstHeldIt(t *testing.T) {
	server := connect.NewServer()
	membershipv1connect.RegisterMembershipServiceHandler(server, views{servers: []string{"a", "ab", "abcd", "bcd", "cd"}})
	var out strings.Builder
	require.ErrorIs(t, run(t.Context(), connect.NewClient(connectinprocess.New(server)), &out), io.EOF)

	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	require.Len(t, lines, 5)
	require.Contains(t, lines[0], "waiting")
	for _, line := range lines[2:] {
		require.Regexp(t, `^moved [1-9]\d* of 16 shards; 1000 of 1000 keys found$`, line)
	}
}
