package membership_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/rpc"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/gen/braid/membership/v1/membershipv1connect"
)

type attributes = map[string]string

func TestWatchFollowsChangesAndEndsWithTheMember(t *testing.T) {
	simulate(t, func(c *cluster) {
		a := c.add("a").start()
		stream, err := a.api.WatchMembers(c.Context(), &membershipv1.WatchMembersRequest{})
		require.NoError(c, err)
		defer stream.Close()
		res, err := stream.Receive()
		require.NoError(c, err)
		require.Len(c, res.GetMembers(), 1)

		c.add("b", "a:1").start()
		res, err = stream.Receive()
		require.NoError(c, err)
		require.Len(c, res.GetMembers(), 2)

		a.stop()
		for err == nil {
			_, err = stream.Receive()
		}
		require.Equal(c, connect.CodeUnavailable, connect.CodeOf(err))
	})
}

func TestSetAttributesPatchesAnyMemberThroughAnyOther(t *testing.T) {
	simulate(t, func(c *cluster) {
		nodes := c.form(3)
		require.NoError(c, nodes[0].setAttributes("n1", attributes{"rack": "r1", "zone": "Zürich <1>", "tier": "hot"}))
		require.NoError(c, nodes[2].setAttributes(nodes[1].cfg.Node, attributes{"rack": "r2"}, "tier"))
		synctest.Wait()
		require.Equal(c, attributes{"rack": "r2", "zone": "Zürich <1>"}, nodes[2].view(nodes[1]).GetAttributes())
		c.awaitAlive(nodes...)
	})
}

func TestBadAttributeChangesAreRefusedWhole(t *testing.T) {
	tooMany := attributes{}
	for i := range 32 {
		tooMany[fmt.Sprint("k", i)] = "v"
	}
	simulate(t, func(c *cluster) {
		nodes := c.form(3)
		require.NoError(c, nodes[1].setAttributes("", attributes{"rack": "r1"}))
		nodes[2].stop()
		twin := c.add("twin", "n0:1")
		twin.cfg.Name = "n0"
		c.awaitAlive(nodes[0], nodes[1], twin.start())

		for _, bad := range []struct {
			node   string
			set    attributes
			remove []string
			code   connect.Code
			says   string
		}{
			{"n1", attributes{"": "v"}, nil, connect.CodeInvalidArgument, "use 1 to 63 letters"},
			{"n1", attributes{"rack": "r2", "a=b": "v"}, nil, connect.CodeInvalidArgument, `key "a=b"`},
			{"n1", attributes{"k": "two\nlines"}, nil, connect.CodeInvalidArgument, "printable"},
			{"n1", attributes{"k": strings.Repeat("v", 129)}, nil, connect.CodeInvalidArgument, "at most 128 bytes"},
			{"n1", tooMany, nil, connect.CodeInvalidArgument, "at most 32"},
			{"n1", attributes{"rack": "r2"}, []string{"rack"}, connect.CodeInvalidArgument, "both set and removed"},
			{"n0", attributes{"k": "v"}, nil, connect.CodeInvalidArgument, twin.cfg.Node},
			{"n2", attributes{"k": "v"}, nil, connect.CodeFailedPrecondition, "is dead"},
			{"n9", attributes{"k": "v"}, nil, connect.CodeNotFound, "braid cluster members"},
		} {
			err := nodes[0].setAttributes(bad.node, bad.set, bad.remove...)
			require.ErrorContains(c, err, bad.says)
			require.Equal(c, bad.code, connect.CodeOf(err), bad.says)
		}
		nodes[1].breakDisk(func() error { return errors.New("no space left") })
		require.ErrorContains(c, nodes[0].setAttributes("n1", attributes{"rack": "r2"}), "no space left")
		synctest.Wait()
		require.Equal(c, attributes{"rack": "r1"}, nodes[1].view(nodes[1]).GetAttributes())
	})
}

func TestRestartKeepsSetAttributesUnlessTheirFlagChanged(t *testing.T) {
	simulate(t, func(c *cluster) {
		n := c.add("a")
		n.cfg.Attributes = attributes{"same": "flag", "changed": "flag", "dropped": "flag"}
		require.NoError(c, n.start().setAttributes("", attributes{"same": "api", "changed": "api", "extra": "api"}))
		n.kill()

		n.cfg.Attributes = attributes{"same": "flag", "changed": "new flag"}
		require.Equal(c, attributes{"same": "api", "changed": "new flag", "extra": "api"}, n.start().view(n).GetAttributes())
	})
}

func TestDamagedMemberFileNamesTheRemedy(t *testing.T) {
	simulate(t, func(c *cluster) {
		n := c.add("a").start()
		n.stop()
		n.damage("member")
		_, err := n.open()
		require.ErrorContains(c, err, "/membership/member is damaged: delete that file")
	})
}

func TestDirectoryReachesMembersByID(t *testing.T) {
	simulate(t, func(c *cluster) {
		nodes := c.form(2)
		for _, n := range nodes {
			client, err := nodes[0].dir.Client(rpc.Control, n.cfg.Node)
			require.NoError(c, err)
			res, err := membershipv1connect.NewMembershipServiceClient(client).ListMembers(c.Context(), &membershipv1.ListMembersRequest{})
			require.NoError(c, err)
			require.Equal(c, n.cfg.Node, res.GetSelf())
		}
		_, err := nodes[0].dir.Client(rpc.Control, "stranger")
		require.Equal(c, connect.CodeUnavailable, connect.CodeOf(err))
	})
}
