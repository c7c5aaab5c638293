// Package revocation keeps the set of revoked tokens on every node's disk and
// spreads it between them.
//
// The set only grows, until its tokens have expired anyway, so nodes merge it
// in any order. It must work while etcd and the vnodes are down.
package revocation

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/braid/braid/internal/auth/token"
	"github.com/braid/braid/internal/datadir"
	authv1 "github.com/braid/braid/pkg/gen/braid/auth/v1"
)

// keep outlasts any token that existed when it was revoked.
const keep = token.MaxLifetime + 24*time.Hour

// List is one node's set of revoked tokens. It is safe for concurrent use.
type List struct {
	fs      vfs.FS
	path    string
	writing chan struct{} // full during a merge, and guards unsaved
	unsaved bool          // the last write failed

	mu       sync.Mutex
	revoked  map[string]time.Time // replaced, never changed
	digest   uint64
	watchers map[*func()]string
}

// Open loads the list that is stored at path, if there is one.
func Open(fsys vfs.FS, path string) (*List, error) {
	l := &List{fs: fsys, path: path, writing: make(chan struct{}, 1), watchers: map[*func()]string{}}
	var stored authv1.ListRevocationsResponse
	data, err := datadir.ReadFile(fsys, path)
	if err == nil {
		err = protojson.Unmarshal(data, &stored)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read the revoked tokens in %s: %w; copy that file from another node", path, err)
	}
	l.install(union(nil, stored.GetRevocations()))
	return l, nil
}

// Watch arranges for cut to be called if the token is revoked, until stop is
// called. It returns false, and no stop, if the token is revoked already.
func (l *List) Watch(id string, cut func()) (stop func(), ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, revoked := l.revoked[id]; revoked {
		return nil, false
	}
	l.watchers[&cut] = id
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.watchers, &cut)
	}, true
}

// merge returns nil once the revocations are on disk. They take effect even if
// the disk fails.
func (l *List) merge(more []*authv1.Revocation) error {
	l.writing <- struct{}{}
	defer func() { <-l.writing }()
	before, _ := l.snapshot()
	after := union(before, more)
	if maps.EqualFunc(before, after, time.Time.Equal) && !l.unsaved {
		return nil
	}
	for _, cut := range l.install(after) {
		cut()
	}
	data, err := protojson.Marshal(&authv1.ListRevocationsResponse{Revocations: toProto(after)})
	if err == nil {
		err = datadir.WriteFile(l.fs, l.path, data)
	}
	l.unsaved = err != nil
	return err
}

// install returns the watchers of the tokens that are now revoked.
func (l *List) install(revoked map[string]time.Time) (cuts []func()) {
	var digest uint64
	for id := range revoked {
		digest ^= xxhash.Sum64String(id)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.revoked, l.digest = revoked, digest
	for cut, id := range l.watchers {
		if _, ok := revoked[id]; ok {
			cuts = append(cuts, *cut)
		}
	}
	return cuts
}

func (l *List) snapshot() (revoked map[string]time.Time, digest uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.revoked, l.digest
}

func union(known map[string]time.Time, more []*authv1.Revocation) map[string]time.Time {
	all := make(map[string]time.Time, len(known)+len(more))
	for _, r := range more {
		all[r.GetId()] = r.GetRevokeTime().AsTime()
	}
	maps.Copy(all, known)
	maps.DeleteFunc(all, func(_ string, at time.Time) bool { return time.Since(at) > keep })
	return all
}

func toProto(revoked map[string]time.Time) []*authv1.Revocation {
	var list []*authv1.Revocation
	for _, id := range slices.Sorted(maps.Keys(revoked)) {
		list = append(list, &authv1.Revocation{Id: id, RevokeTime: timestamppb.New(revoked[id])})
	}
	return list
}
