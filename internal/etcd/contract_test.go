package etcd_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/etcd"
	"github.com/braid/braid/internal/etcd/etcdtest"
	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/ring"
)

// subject is a store and the faults that both kinds can suffer.
type subject struct {
	etcd.Store
	// expire ends the holder's lease without its knowledge.
	expire func(etcd.Fence)
}

func embed(t *testing.T, dir, identity string) *etcd.Client {
	client, err := etcd.Embed(t.Context(), dir, identity, slog.New(slog.NewTextHandler(t.Output(), nil)))
	require.NoError(t, err)
	return client
}

func onBoth(t *testing.T, test func(*testing.T, subject)) {
	t.Run("fake", func(t *testing.T) {
		fake := etcdtest.New("fake")
		test(t, subject{fake, func(etcd.Fence) { fake.ExpireLease() }})
	})
	t.Run("real", func(t *testing.T) {
		client := embed(t, filepath.Join(t.TempDir(), "etcd"), "node")
		defer client.Close()
		test(t, subject{client, func(fence etcd.Fence) { require.NoError(t, client.Expire(t.Context(), fence)) }})
	})
}

// versions returns versions 0 and 1 of a ring.
func versions(t *testing.T) (first, second ring.Topology) {
	first, err := ring.New(ring.Genesis{ClusterID: "c", Vnodes: []ring.Vnode{{ID: 1, Arc: keyspace.All()}}})
	require.NoError(t, err)
	second, err = first.Formed()
	require.NoError(t, err)
	return first, second
}

// campaign wins the lease for "a".
func campaign(t *testing.T, store etcd.Store) etcd.Lease {
	lease, err := store.Campaign(t.Context(), "a")
	require.NoError(t, err)
	return lease
}

func describe(t *testing.T, store etcd.Store) etcd.Description {
	description, err := store.Describe(t.Context())
	require.NoError(t, err)
	return description
}

func requireStored(t *testing.T, store etcd.Store, want ring.Topology) {
	stored, err := store.Load(t.Context())
	require.NoError(t, err)
	require.Equal(t, want, stored)
}

func TestPublishNeedsTheLeaseAndThePreviousVersion(t *testing.T) {
	onBoth(t, func(t *testing.T, s subject) {
		ctx := t.Context()
		first, second := versions(t)
		require.ErrorIs(t, s.Publish(ctx, etcd.Fence{Key: "absent"}, nil, first), etcd.ErrRefused)
		lease := campaign(t, s)
		require.ErrorIs(t, s.Publish(ctx, lease.Fence, new(uint64(0)), first), etcd.ErrRefused, "no ring is not version 0")
		requireStored(t, s, ring.Topology{})

		require.NoError(t, s.Publish(ctx, lease.Fence, nil, first))
		require.ErrorIs(t, s.Publish(ctx, lease.Fence, nil, second), etcd.ErrRefused)
		require.ErrorIs(t, s.Publish(ctx, lease.Fence, new(uint64(1)), second), etcd.ErrRefused)
		require.NoError(t, s.Publish(ctx, lease.Fence, new(uint64(0)), second))

		lease.Release()
		<-lease.Lost
		require.ErrorIs(t, s.Publish(ctx, lease.Fence, new(uint64(1)), first), etcd.ErrRefused)
		requireStored(t, s, second)
	})
}

func TestAnExpiredHolderIsSucceededAndFencedOut(t *testing.T) {
	onBoth(t, func(t *testing.T, s subject) {
		first, _ := versions(t)
		require.Empty(t, describe(t, s).Holder)
		old := campaign(t, s)
		defer old.Release()

		impatient, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		_, err := s.Campaign(impatient, "impatient")
		require.Error(t, err, "the lease is taken")

		won := make(chan etcd.Lease)
		go func() {
			lease, _ := s.Campaign(t.Context(), "b") // a failure shows as a refused fence
			won <- lease
		}()
		require.Eventually(t, func() bool { return describe(t, s).Contested }, time.Minute, time.Millisecond)
		require.Equal(t, "a", describe(t, s).Holder)
		s.expire(old.Fence)
		successor := <-won
		require.ErrorIs(t, s.Publish(t.Context(), old.Fence, nil, first), etcd.ErrRefused)
		require.NoError(t, s.Publish(t.Context(), successor.Fence, nil, first))
		require.Equal(t, "b", describe(t, s).Holder)
		require.False(t, describe(t, s).Contested)
		successor.Release()
	})
}

func TestARestartedHolderDoesNotWaitForItsOwnOldLease(t *testing.T) {
	onBoth(t, func(t *testing.T, s subject) {
		first, _ := versions(t)
		old := campaign(t, s) // kept alive, so waiting for it would never end
		defer old.Release()
		lease := campaign(t, s)
		defer lease.Release()
		require.ErrorIs(t, s.Publish(t.Context(), old.Fence, nil, first), etcd.ErrRefused)
		require.NoError(t, s.Publish(t.Context(), lease.Fence, nil, first))
	})
}

func TestAnEmbeddedEtcdKeepsItsRingAndIsKnownByItsNode(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "etcd")
	first, _ := versions(t)
	client := embed(t, dir, "node")
	id := describe(t, client).ID
	lease := campaign(t, client)
	require.NoError(t, client.Publish(t.Context(), lease.Fence, nil, first))
	lease.Release()
	client.Close()

	client = embed(t, dir, "node")
	requireStored(t, client, first)
	client.Close()

	require.NoError(t, os.RemoveAll(dir))
	client = embed(t, dir, "node")
	defer client.Close()
	requireStored(t, client, ring.Topology{})
	require.Equal(t, etcd.Description{ID: id, Members: 1}, describe(t, client))

	other := embed(t, filepath.Join(t.TempDir(), "etcd"), "another node")
	defer other.Close()
	require.NotEqual(t, id, describe(t, other).ID)
}
