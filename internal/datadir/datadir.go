// Package datadir owns a node's data directory: its lock, its format version
// and the identity of the node that lives in it.
//
// It never deletes data, and it never gives a new identity to old data.
//
//	LOCK           held while a process runs
//	identity.json  format, node name, node id, cluster id, stores created
//	ballast        space that is given up to start on a full disk
//	membership/    the stores, each owned by its service
//	replication/
//	etcd/
package datadir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Store names a subdirectory.
type Store string

// The stores that a data directory may hold.
const (
	Membership  Store = "membership"
	Replication Store = "replication"
	Etcd        Store = "etcd"
)

const (
	lockFile     = "LOCK"
	identityFile = "identity.json"

	rejoin = "start with an empty --data directory to rejoin as a new node, then run `braid cluster remove` on the old node id"
)

// Dir is an open, locked data directory. It is safe for concurrent use.
type Dir struct {
	fs       vfs.FS
	path     string
	lock     io.Closer
	identity atomic.Pointer[identity]
	writing  chan struct{} // holds a token while the identity is rewritten
}

// Open locks the data directory of the node called name. A missing or empty
// directory becomes that of a new node.
func Open(fsys vfs.FS, path, name string) (*Dir, error) {
	d := &Dir{fs: fsys, path: path, writing: make(chan struct{}, 1)}
	if err := d.open(name); err != nil {
		return nil, fmt.Errorf("data directory %s: %w", path, err)
	}
	return d, nil
}

func (d *Dir) open(name string) error {
	if err := MakeDir(d.fs, d.path); err != nil {
		return fmt.Errorf("%w; choose a writable directory with --data", err)
	}
	// Before the lock, which would leave a file in someone else's directory.
	if err := d.checkOurs(); err != nil {
		return err
	}
	lock, err := d.fs.Lock(d.fs.PathJoin(d.path, lockFile))
	if _, failedToOpen := errors.AsType[*fs.PathError](err); failedToOpen {
		return fmt.Errorf("%w; choose a writable directory with --data", err)
	}
	if err != nil {
		return errors.New("it is locked by another braid process; stop that process or choose another directory with --data")
	}
	d.lock = lock
	if err := d.load(name); err != nil {
		lock.Close()
		return err
	}
	d.trimBallast()
	return nil
}

// checkOurs accepts a directory that has an identity or holds nothing of value.
func (d *Dir) checkOurs() error {
	names, err := d.fs.List(d.path)
	if err != nil {
		return fmt.Errorf("%w; choose a readable directory with --data", err)
	}
	if slices.Contains(names, identityFile) {
		return nil
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		return name == lockFile || name == ballastFile || name == identityFile+tempSuffix || name == "lost+found"
	})
	switch {
	case slices.Contains(names, string(Membership)), slices.Contains(names, string(Replication)):
		return fmt.Errorf("it holds a node's data but its %s is missing; restore that file, or %s", identityFile, rejoin)
	case len(names) > 0:
		return fmt.Errorf("it holds %q and is not a Braid node's; choose an empty or new directory with --data", slices.Min(names))
	}
	return nil
}

func (d *Dir) load(name string) error {
	data, err := ReadFile(d.fs, d.fs.PathJoin(d.path, identityFile))
	if errors.Is(err, fs.ErrNotExist) {
		return d.save(identity{Format: format, Name: name, Node: strings.ToLower(rand.Text()[:16])})
	}
	if err != nil {
		return err
	}
	id, err := decodeIdentity(data)
	if err != nil {
		return err
	}
	if id.Name != name {
		return fmt.Errorf("it belongs to the node named %q, not %q; start with --name %s, or choose another directory with --data", id.Name, name, id.Name)
	}
	d.identity.Store(&id)
	return nil
}

func (d *Dir) save(id identity) error {
	data, err := id.encode()
	if err != nil {
		return err
	}
	if err := WriteFile(d.fs, d.fs.PathJoin(d.path, identityFile), data); err != nil {
		return err
	}
	d.identity.Store(&id)
	return nil
}

// Node returns the node's id, which is as old as the directory.
func (d *Dir) Node() string { return d.identity.Load().Node }

// Cluster returns the id of the node's cluster, or "" before it has one.
func (d *Dir) Cluster() string { return d.identity.Load().Cluster }

// SetCluster durably records the node's cluster, which can never change.
func (d *Dir) SetCluster(cluster string) error {
	d.writing <- struct{}{}
	defer func() { <-d.writing }()
	id := *d.identity.Load()
	switch id.Cluster {
	case cluster:
		return nil
	case "":
		id.Cluster = cluster
		return d.save(id)
	}
	return fmt.Errorf("data directory %s belongs to cluster %s, not %s; check --join, or use an empty --data directory to join the other cluster", d.path, id.Cluster, cluster)
}

// Prepare returns the path of a store. Fresh is true until MarkCreated has been
// called for it, so a crash during the first start leaves it fresh. A store
// that has been created and is gone is an error.
func (d *Dir) Prepare(store Store) (path string, fresh bool, err error) {
	path = d.fs.PathJoin(d.path, string(store))
	if !slices.Contains(d.identity.Load().Stores, store) {
		return path, true, MakeDir(d.fs, path)
	}
	if _, err := d.fs.Stat(path); err != nil {
		return "", false, fmt.Errorf("data directory %s has lost its %s store (%w); %s", d.path, store, err, rejoin)
	}
	return path, false, nil
}

// MarkCreated records that a store exists on disk. It must be called before
// the store promises anything to another node.
func (d *Dir) MarkCreated(store Store) error {
	d.writing <- struct{}{}
	defer func() { <-d.writing }()
	id := *d.identity.Load()
	if slices.Contains(id.Stores, store) {
		return nil
	}
	id.Stores = append(slices.Clone(id.Stores), store)
	return d.save(id)
}

// Close releases the lock.
func (d *Dir) Close() error { return d.lock.Close() }
