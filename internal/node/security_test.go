package node

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/braid/braid/internal/auth/pki"
	"github.com/braid/braid/internal/auth/token"
	"github.com/braid/braid/internal/rpc"
	authv1 "github.com/braid/braid/pkg/gen/braid/auth/v1"
	"github.com/braid/braid/pkg/gen/braid/auth/v1/authv1connect"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/gen/braid/membership/v1/membershipv1connect"
)

// authority is a directory from `braid certs`.
type authority struct {
	t   *testing.T
	dir string
}

func (a authority) issue(host string, lifetime time.Duration) pki.Config {
	issuer, err := pki.OpenAuthority(a.dir)
	require.NoError(a.t, err)
	dir, err := issuer.Issue([]string{host}, lifetime)
	require.NoError(a.t, err)
	return pki.InDir(dir)
}

// trusted returns the TLS settings of a client, which shows the certificate
// in files if there are any.
func (a authority) trusted(files ...pki.Config) *tls.Config {
	roots, err := pki.ReadAuthorities(filepath.Join(a.dir, pki.AuthorityFile))
	require.NoError(a.t, err)
	config := &tls.Config{RootCAs: roots}
	for _, f := range files {
		pair, err := tls.LoadX509KeyPair(f.Certificate, f.Key)
		require.NoError(a.t, err)
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return config
}

// client returns the credentials of a client whose token lasts a minute.
func (a authority) client(prefixes token.Prefixes) rpc.PoolConfig {
	key, err := pki.ReadSigningKey(filepath.Join(a.dir, pki.SigningKeyFile))
	require.NoError(a.t, err)
	text, _, err := token.Issue(key, "alice", prefixes, time.Minute)
	require.NoError(a.t, err)
	return rpc.PoolConfig{TLS: a.trusted(), Token: text}
}

func (a authority) admin() rpc.PoolConfig { return a.client(token.Prefixes{Admin: []string{""}}) }

func secured(t *testing.T, test func(*testing.T, *cluster, authority)) {
	a := authority{t, t.TempDir()}
	simulate(t, func(cfg *Config) {
		files := a.issue(cfg.Name, time.Hour)
		files.PeerNames = []string{"full", "se*"}
		cfg.TLS = &files
	}, func(t *testing.T, c *cluster) { test(t, c, authority{t, a.dir}) })
}

// call sends one request to any procedure, and returns its first outcome.
func call(t *testing.T, client *connect.Client, spec connect.Spec, request any) error {
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	stream, err := client.CallClientStream(ctx, spec)
	if err != nil {
		return err
	}
	defer stream.Close()
	_, _ = stream.Send(request), stream.CloseSend() // Receive gives the reason for any failure
	if err := stream.Receive(&emptypb.Empty{}); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// openToEveryToken lists what a token with no rights may call. A procedure
// belongs here only if it changes nothing and shows nothing of any topic.
var openToEveryToken = []string{
	listMembers, "/braid.membership.v1.MembershipService/WatchMembers",
	getTopology, "/braid.topology.v1.TopologyService/WatchTopology", "/braid.topology.v1.TopologyService/RouteTopic",
	"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
}

func TestNoProcedureIsLeftOpen(t *testing.T) {
	secured(t, func(t *testing.T, c *cluster, a authority) {
		foreign := authority{t, t.TempDir()}
		foreignCertificate := rpc.PoolConfig{TLS: a.trusted(foreign.issue("full", time.Hour))}
		strangers := map[string]rpc.PoolConfig{
			"no credentials":           {TLS: a.trusted()},
			"a foreign token":          {TLS: a.trusted(), Token: foreign.admin().Token},
			"a non-peer's certificate": {TLS: a.trusted(a.issue("printer", time.Hour))},
		}
		require.Greater(t, len(c.full.front.hosted), 50)

		for route, way := range map[string]struct {
			class  rpc.Class
			target rpc.Target
		}{
			"direct":    {rpc.Control, rpc.Target{Addr: c.full.Addr()}},
			"upgraded":  {rpc.Append, rpc.Target{Addr: c.full.Addr()}},
			"forwarded": {rpc.Control, rpc.Target{Addr: c.seed.Addr()}},
			"via":       {rpc.Append, rpc.Target{Addr: c.seed.Addr(), Node: c.full.ID(), Via: true}},
		} {
			walk := func(who string, credentials rpc.PoolConfig, check func(procedure string, err error) bool) {
				credentials.Cluster = c.full.dir.Cluster // claiming to be a node must not help
				client := c.pool(credentials).Client(way.class, way.target)
				for procedure, spec := range c.full.front.hosted {
					err := call(t, client, spec, &emptypb.Empty{})
					require.True(t, check(procedure, err), "%s, %s, with %s: %v", procedure, route, who, err)
				}
			}
			for who, credentials := range strangers {
				walk(who, credentials, func(_ string, err error) bool { return connect.CodeOf(err) == connect.CodeUnauthenticated })
			}
			walk("a foreign certificate", foreignCertificate, func(_ string, err error) bool { return err != nil && !rpc.Answered(err) })
			walk("a token with no rights", a.client(token.Prefixes{}), func(procedure string, err error) bool {
				return (connect.CodeOf(err) == connect.CodePermissionDenied) != slices.Contains(openToEveryToken, procedure)
			})
			walk("a token for other topics", a.client(token.Prefixes{Admin: []string{"other."}}), func(procedure string, err error) bool {
				emptyBatch := strings.HasSuffix(procedure, "BatchService/Append") // names no topic, and does nothing
				return connect.CodeOf(err) == connect.CodePermissionDenied || emptyBatch || slices.Contains(openToEveryToken, procedure)
			})
			admin := c.pool(a.admin()).Client(way.class, way.target)
			for procedure, spec := range c.full.front.hosted {
				if rpc.IsPeerProcedure(procedure) {
					requireCode(t, connect.CodePermissionDenied, call(t, admin, spec, &emptypb.Empty{}), procedure, route)
				}
			}
		}
	})
}

func TestEveryProcedureOfTheLogWorksWithRightsOnItsTopicAlone(t *testing.T) {
	secured(t, func(t *testing.T, c *cluster, a authority) {
		client := c.dial(c.seed, a.client(token.Prefixes{Admin: []string{"team."}}))
		for procedure, spec := range c.full.front.hosted {
			if !strings.HasPrefix(procedure, "/braid.log.") || strings.HasSuffix(procedure, "/Append") {
				continue
			}
			for topic, allowed := range map[string]bool{"team.a": true, "other": false} {
				// Field 1 of each request names its topic.
				err := call(t, client, spec, wrapperspb.String(topic))
				require.Equal(t, allowed, connect.CodeOf(err) != connect.CodePermissionDenied, "%s on %s: %v", procedure, topic, err)
			}
		}
	})
}

func TestEveryMessageOfAStreamIsChecked(t *testing.T) {
	secured(t, func(t *testing.T, c *cluster, a authority) {
		for _, client := range c.appenders(a.client(token.Prefixes{Produce: []string{"orders"}, Consume: []string{""}})) {
			err := appendTo(openAppend(t, client), "orders", "payroll")
			requireCode(t, connect.CodePermissionDenied, err)
			require.ErrorContains(t, err, `no produce right on topic "payroll"`)
		}
	})
}

func TestAForwardedCallKeepsItsTokenWhateverItsHeadersSay(t *testing.T) {
	secured(t, func(t *testing.T, c *cluster, a authority) {
		status, body := c.curl(a.trusted(), "https://seed:1"+createTopic, `{"name": "orders"}`,
			"Authorization", "Bearer "+a.client(token.Prefixes{}).Token, "Connection", "Authorization, "+rpc.HeaderForwarded)
		require.Equal(t, http.StatusForbidden, status, body)
	})
}

func TestOnlyProbesNeedNoCredentials(t *testing.T) {
	secured(t, func(t *testing.T, c *cluster, a authority) {
		for path, want := range map[string]int{"/livez": http.StatusOK, "/readyz": http.StatusOK, "/metrics": http.StatusUnauthorized} {
			status, _ := c.curl(a.trusted(), "https://full:1"+path, "")
			require.Equal(t, want, status, path)
		}
	})
}

func TestAnExpiringTokenEndsItsStreams(t *testing.T) {
	secured(t, func(t *testing.T, c *cluster, a authority) {
		credentials := a.admin()
		for _, stream := range c.appendStreams(credentials) {
			_, err := stream.Receive()
			requireCode(t, connect.CodeUnauthenticated, err)
		}
		_, err := whoAnswers(t, c.dial(c.seed, credentials))
		require.ErrorContains(t, err, "the token expired at")
	})
}

func TestARevocationEndsStreamsReachesAbsentNodesAndSurvivesRestarts(t *testing.T) {
	secured(t, func(t *testing.T, c *cluster, a authority) {
		victim := a.admin()
		grant, err := token.Inspect(victim.Token)
		require.NoError(t, err)
		watch, err := membershipv1connect.NewMembershipServiceClient(c.dial(c.full, victim)).
			WatchMembers(t.Context(), &membershipv1.WatchMembersRequest{})
		require.NoError(t, err)
		_, err = watch.Receive()
		require.NoError(t, err)

		c.seed.Kill()
		reply, err := authv1connect.NewTokenServiceClient(c.dial(c.full, a.admin())).
			RevokeToken(t.Context(), &authv1.RevokeTokenRequest{Id: grant.ID})
		require.NoError(t, err)
		require.Equal(t, []string{"seed"}, reply.GetUnreached())
		for err == nil {
			_, err = watch.Receive()
		}
		require.ErrorContains(t, err, "the token has been revoked")

		c.seed = c.start("seed")
		time.Sleep(2 * time.Second)
		c.full.Kill()
		c.seed.Kill()
		_, err = whoAnswers(t, c.dial(c.start("seed"), victim))
		require.ErrorContains(t, err, "the token has been revoked")
	})
}

func TestAdministrativeCallsAreLoggedOnceWithTheirCaller(t *testing.T) {
	secured(t, func(t *testing.T, c *cluster, a authority) {
		bearer := "Bearer " + a.client(token.Prefixes{Admin: []string{"orders"}}).Token
		c.curl(a.trusted(), "https://seed:1"+createTopic, `{"name": "orders"}`, "Authorization", bearer)
		c.curl(a.trusted(), "https://full:1"+createTopic, `{"name": "payroll"}`, "Authorization", bearer, rpc.HeaderForwarded, "forged:1")
		c.curl(a.trusted(), "https://full:1"+listMembers, "{}", "Authorization", bearer)

		lines := c.log.lines("msg=audit")
		require.Len(t, lines, 2)
		require.Regexp(t, `CreateTopic caller=alice token=\w+ from=client:\d+ request=.*orders.* outcome=ok`, lines[0])
		require.Regexp(t, `from=client:\d+ request=.*payroll.* outcome=permission_denied`, lines[1])
	})
}

func TestChangedFilesAreReloadedAndBrokenOnesAreNot(t *testing.T) {
	secured(t, func(t *testing.T, c *cluster, a authority) {
		files := a.issue("full", 100*time.Hour)
		time.Sleep(5 * time.Second)
		require.NoError(t, os.WriteFile(files.Key, []byte("half a copy"), 0o600))
		time.Sleep(5 * time.Second)
		require.Len(t, c.log.lines("keeping the former TLS material"), 1)

		credentials := a.admin()
		credentials.TLS.Time = func() time.Time { return time.Now().Add(50 * time.Hour) }
		_, err := whoAnswers(t, c.dial(c.full, credentials))
		require.NoError(t, err)
		_, err = whoAnswers(t, c.dial(c.seed, credentials))
		require.ErrorContains(t, err, "expired")
	})
}

func TestReplacingTheTokenKeyRefusesTheOldTokens(t *testing.T) {
	secured(t, func(t *testing.T, c *cluster, a authority) {
		client := c.dial(c.full, a.admin())
		_, err := whoAnswers(t, client)
		require.NoError(t, err)
		require.NoError(t, os.Rename(authority{t, t.TempDir()}.issue("full", time.Hour).TokenKeys, c.configs["full"].TLS.TokenKeys))
		time.Sleep(5 * time.Second)
		_, err = whoAnswers(t, client)
		require.ErrorContains(t, err, "not signed with this cluster's key")
	})
}

func TestANodeRefusesToTalkToAForeignNode(t *testing.T) {
	secured(t, func(t *testing.T, c *cluster, _ authority) {
		cfg, files := c.configs["seed"], authority{t, t.TempDir()}.issue("seed", time.Hour)
		cfg.Listen, cfg.DataDir, cfg.TLS = "seed:2", "/foreign", &files
		c.configs["foreign"] = cfg
		stranger := c.start("foreign")
		time.Sleep(10 * time.Second)
		require.Len(t, c.full.Directory().Members(), 2)
		require.Len(t, stranger.Directory().Members(), 1)
		_, err := whoAnswers(t, c.full.pool.Client(rpc.Control, rpc.Target{Addr: stranger.Addr()}))
		require.ErrorContains(t, err, "unknown authority")
	})
}
