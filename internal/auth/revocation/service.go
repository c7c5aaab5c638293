package revocation

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/braid/braid/internal/auth/token"
	"github.com/braid/braid/internal/rpc"
	authv1 "github.com/braid/braid/pkg/gen/braid/auth/v1"
	"github.com/braid/braid/pkg/gen/braid/auth/v1/authv1connect"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
)

const (
	// MaxRevocations bounds the revocations that a cluster remembers at a time.
	MaxRevocations = 10_000

	exchangeInterval = time.Second
	exchangeTimeout  = 3 * time.Second
)

// Directory is how the service reaches the other members.
type Directory interface {
	Members() []*membershipv1.Member
	Changed() <-chan struct{}
	Client(class rpc.Class, node string) (*connect.Client, error)
}

// Config configures a Service.
type Config struct {
	Node string
	// List is nil on a node that takes no tokens.
	List      *List
	Directory Directory
	Logger    *slog.Logger
}

// Service is TokenService and PeerTokenService.
type Service struct{ cfg Config }

// New returns the service of one node.
func New(cfg Config) *Service { return &Service{cfg} }

// Register adds the service's procedures to server.
func (s *Service) Register(server *connect.Server) {
	authv1connect.RegisterTokenServiceHandler(server, s)
	authv1connect.RegisterPeerTokenServiceHandler(server, s)
}

// Run compares the list with a random live member's, regularly and whenever the
// members change, until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	if s.cfg.List == nil {
		<-ctx.Done()
		return nil
	}
	for tick := time.Tick(exchangeInterval); ; {
		changed := s.cfg.Directory.Changed()
		live := slices.DeleteFunc(s.others(), func(m *membershipv1.Member) bool {
			return m.GetStatus() != membershipv1.Status_STATUS_ALIVE
		})
		if len(live) > 0 {
			if err := s.exchange(ctx, live[rand.IntN(len(live))].GetId(), false); err != nil {
				s.cfg.Logger.Debug("could not compare revoked tokens", "error", err)
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		case <-changed:
		}
	}
}

func (s *Service) others() []*membershipv1.Member {
	return slices.DeleteFunc(slices.Clone(s.cfg.Directory.Members()), func(m *membershipv1.Member) bool {
		return m.GetId() == s.cfg.Node
	})
}

// exchange leaves this node and another with the union of their lists. Unless
// push is set, it sends the list only after the digests have differed.
func (s *Service) exchange(ctx context.Context, node string, push bool) error {
	client, err := s.cfg.Directory.Client(rpc.Control, node)
	if err != nil {
		return err
	}
	revoked, digest := s.cfg.List.snapshot()
	req := &authv1.ExchangeRequest{Digest: digest}
	if push {
		req.Revocations = toProto(revoked)
	}
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	reply, err := authv1connect.NewPeerTokenServiceClient(client).Exchange(ctx, req)
	if err != nil || reply.GetSame() {
		return err
	}
	if err := s.cfg.List.merge(reply.GetRevocations()); err != nil || push {
		return err
	}
	return s.exchange(ctx, node, true)
}

func (s *Service) checkSecured() error {
	if s.cfg.List == nil {
		return connect.NewError(connect.CodeFailedPrecondition, "this cluster takes no tokens, because it runs without TLS; start its nodes with --certs")
	}
	return nil
}

func (s *Service) store(revocations []*authv1.Revocation) error {
	if err := s.cfg.List.merge(revocations); err != nil {
		return connect.Errorf(connect.CodeUnavailable, "the revocation could not be stored: %v; repeat it on another node", err)
	}
	return nil
}

// RevokeToken implements TokenService.
func (s *Service) RevokeToken(ctx context.Context, req *authv1.RevokeTokenRequest) (*authv1.RevokeTokenResponse, error) {
	if err := s.checkSecured(); err != nil {
		return nil, err
	}
	if !token.IsID(req.GetId()) {
		return nil, connect.NewError(connect.CodeInvalidArgument, "that is not a token's id; `braid token inspect` shows it")
	}
	if revoked, _ := s.cfg.List.snapshot(); len(union(revoked, nil)) >= MaxRevocations {
		return nil, connect.Errorf(connect.CodeResourceExhausted, "the limit of %d revoked tokens is reached; replace the token key instead", MaxRevocations)
	}
	// The caller may be revoking its own token, which cancels this call.
	ctx = context.WithoutCancel(ctx)
	if err := s.store([]*authv1.Revocation{{Id: req.GetId(), RevokeTime: timestamppb.Now()}}); err != nil {
		return nil, err
	}
	others := s.others()
	unreached := make([]string, len(others))
	var pushes sync.WaitGroup
	for i, member := range others {
		pushes.Go(func() {
			if s.exchange(ctx, member.GetId(), true) != nil {
				unreached[i] = member.GetName()
			}
		})
	}
	pushes.Wait()
	return &authv1.RevokeTokenResponse{Unreached: slices.DeleteFunc(unreached, func(name string) bool { return name == "" })}, nil
}

// ListRevocations implements TokenService.
func (s *Service) ListRevocations(context.Context, *authv1.ListRevocationsRequest) (*authv1.ListRevocationsResponse, error) {
	if err := s.checkSecured(); err != nil {
		return nil, err
	}
	revoked, _ := s.cfg.List.snapshot()
	return &authv1.ListRevocationsResponse{Revocations: toProto(revoked)}, nil
}

// Exchange implements PeerTokenService.
func (s *Service) Exchange(_ context.Context, req *authv1.ExchangeRequest) (*authv1.ExchangeResponse, error) {
	if err := s.checkSecured(); err != nil {
		return nil, err
	}
	if len(req.GetRevocations()) > 0 {
		if err := s.store(req.GetRevocations()); err != nil {
			return nil, err
		}
	}
	revoked, digest := s.cfg.List.snapshot()
	if digest == req.GetDigest() {
		return &authv1.ExchangeResponse{Same: true}, nil
	}
	return &authv1.ExchangeResponse{Revocations: toProto(revoked)}, nil
}
