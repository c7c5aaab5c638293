package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strconv"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/braid/braid/pkg/ring"
)

const (
	ringKey    = "/braid/ring"
	versionKey = "/braid/version" // beside the ring, because a transaction can compare only whole values
	election   = "/braid/lease"

	releaseTimeout = time.Second
	// A candidate watches from a revision that an etcd restored from a backup may not reach for a
	// long time, so it stands anew this often.
	candidacy = 30 * time.Second
)

// Client is the Store of a real etcd. It is safe for concurrent use.
type Client struct {
	etcd *clientv3.Client
	stop func()
}

// Dial returns a client of the etcd at the given URLs, which need not be up yet. secure may be nil.
func Dial(endpoints []string, secure *tls.Config) (*Client, error) {
	// gRPC's own backoff would leave a restarted etcd unnoticed for up to two minutes.
	retry := backoff.DefaultConfig
	retry.BaseDelay, retry.MaxDelay = 100*time.Millisecond, time.Second
	client, err := clientv3.New(clientv3.Config{
		Endpoints:            endpoints,
		TLS:                  secure,
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: LeaseTTL,
		DialOptions:          []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: LeaseTTL})},
		// It would log each retry. Callers log the errors that matter.
		Logger: zap.NewNop(),
	})
	if err != nil {
		return nil, fmt.Errorf("etcd at %v: %w", endpoints, err)
	}
	return &Client{etcd: client, stop: func() {}}, nil
}

// Close ends the client, and its etcd if that is embedded.
func (c *Client) Close() {
	_ = c.etcd.Close() // it reports only its own cancellation
	c.stop()
}

// Describe implements Store.
func (c *Client) Describe(ctx context.Context) (Description, error) {
	first, err := c.etcd.Get(ctx, election+"/", clientv3.WithFirstCreate()...)
	if err != nil {
		return Description{}, err
	}
	members, err := c.etcd.MemberList(ctx, clientv3.WithSerializable())
	if err != nil {
		return Description{}, err
	}
	d := Description{ID: strconv.FormatUint(first.Header.GetClusterId(), 16), Members: len(members.Members), Contested: first.Count > 1}
	if len(first.Kvs) > 0 {
		d.Holder = string(first.Kvs[0].Value)
	}
	return d, nil
}

// Load implements Store.
func (c *Client) Load(ctx context.Context) (ring.Topology, error) {
	got, err := c.etcd.Get(ctx, ringKey)
	if err != nil || len(got.Kvs) == 0 {
		return ring.Topology{}, err
	}
	return ring.Unmarshal(got.Kvs[0].Value)
}

// Publish implements Store.
func (c *Client) Publish(ctx context.Context, fence Fence, previous *uint64, next ring.Topology) error {
	// An absent key compares equal to revision 0.
	if fence.Revision <= 0 {
		return ErrRefused
	}
	unchanged := clientv3.Compare(clientv3.CreateRevision(ringKey), "=", 0)
	if previous != nil {
		unchanged = clientv3.Compare(clientv3.Value(versionKey), "=", strconv.FormatUint(*previous, 10))
	}
	done, err := c.etcd.Txn(ctx).
		If(clientv3.Compare(clientv3.CreateRevision(fence.Key), "=", fence.Revision), unchanged).
		Then(clientv3.OpPut(ringKey, string(next.Marshal())),
			clientv3.OpPut(versionKey, strconv.FormatUint(next.Version(), 10))).
		Commit()
	if err == nil && !done.Succeeded {
		return ErrRefused
	}
	return err
}

// Campaign implements Store.
func (c *Client) Campaign(ctx context.Context, holder string) (Lease, error) {
	if err := c.withdraw(ctx, holder); err != nil {
		return Lease{}, err
	}
	// A cancelled campaign resigns under its client's context. With that of c.etcd it would wait
	// for ever on an etcd that is down.
	ctx, cancel := context.WithCancel(ctx)
	scoped := clientv3.NewCtxClient(ctx, clientv3.WithZapLogger(c.etcd.GetLogger()))
	scoped.KV, scoped.Lease, scoped.Watcher = c.etcd.KV, c.etcd.Lease, c.etcd.Watcher
	session, err := concurrency.NewSession(scoped, concurrency.WithTTL(int(LeaseTTL/time.Second)))
	if err != nil {
		cancel()
		return Lease{}, err
	}
	context.AfterFunc(session.Ctx(), cancel)
	release := func() {
		session.Orphan()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
		defer cancel()
		_, _ = c.etcd.Revoke(ctx, session.Lease()) // if this fails, the lease expires
	}

	e := concurrency.NewElection(session, election)
	for {
		standing, giveUp := context.WithTimeout(ctx, candidacy)
		err := e.Campaign(standing, holder)
		giveUp()
		if err == nil {
			return Lease{Fence: Fence{Key: e.Key(), Revision: e.Rev()}, Lost: session.Done(), Release: release}, nil
		}
		if ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
			release()
			return Lease{}, err
		}
	}
}

// withdraw deletes the election keys of a holder's earlier process. The data directory is locked,
// so that process is dead; were it not, the fence would stop it.
func (c *Client) withdraw(ctx context.Context, holder string) error {
	candidates, err := c.etcd.Get(ctx, election+"/", clientv3.WithPrefix())
	if err != nil {
		return err
	}
	for _, kv := range candidates.Kvs {
		if string(kv.Value) != holder {
			continue
		}
		if _, err := c.etcd.Delete(ctx, string(kv.Key)); err != nil {
			return err
		}
	}
	return nil
}
