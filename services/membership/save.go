package membership

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"time"

	"github.com/braid/braid/internal/datadir"
	"github.com/braid/braid/internal/notify"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/swim"
)

const (
	memberFile = "member"
	// incarnationReserve is how far the disk runs ahead of the incarnation, so that a member can
	// refute a suspicion, or leave, while its disk is slow or full.
	incarnationReserve = 16
	// saveInterval spaces out saves up to a hundred members, and grows with the file beyond.
	saveInterval      = 100 * time.Millisecond
	saveRetryInterval = 5 * time.Second
)

// restore builds the roster from the disk, above any incarnation that an earlier run announced.
func (s *Service) restore() error {
	cfg := s.cfg
	var stored membershipv1.StoredMember
	switch err := readFile(cfg.FS, cfg.Dir, memberFile, &stored); {
	case errors.Is(err, fs.ErrNotExist):
		if err := datadir.MakeDir(cfg.FS, cfg.Dir); err != nil {
			return err
		}
	case errors.Is(err, errDamaged):
		return fmt.Errorf("%w: delete that file, which holds no records, and start the node with --join and its --attr flags", err)
	case err != nil:
		return err
	}

	attributes := reconfigure(stored.GetAttributes(), stored.GetConfiguredAttributes(), cfg.Attributes)
	if err := checkAttributes(attributes); err != nil {
		return err
	}
	peers := make([]update, len(stored.GetPeers()))
	for i, peer := range stored.GetPeers() {
		peers[i] = toUpdate(peer)
	}
	s.roster = newRoster(s.log, update{
		ID:          cfg.Node,
		Incarnation: stored.GetReservedIncarnation() + 1,
		Attributes:  attributes,
		Profile: profile{
			name:          cfg.Name,
			peerAddress:   cfg.PeerAddress,
			clientAddress: cfg.ClientAddress,
			version:       cfg.Version,
			services:      newServiceSet(cfg.Services),
		},
	}, peers)
	return s.save(context.Background(), nil)
}

// reconfigure applies to the stored attributes what has changed in the configured ones.
func reconfigure(stored, before, now swim.Attributes) swim.Attributes {
	attributes := swim.Attributes{}
	maps.Copy(attributes, stored)
	for key := range before {
		if _, kept := now[key]; !kept {
			delete(attributes, key)
		}
	}
	for key, value := range now {
		if old, had := before[key]; !had || old != value {
			attributes[key] = value
		}
	}
	return attributes
}

// save writes the member's state, with its attributes changed by edit if that is not nil, and only
// then lets the roster announce it.
func (s *Service) save(ctx context.Context, edit func(swim.Attributes) error) error {
	if err := s.saving.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.saving.Release(1)
	attributes := s.roster.attributes(s.cfg.Node)
	if edit != nil {
		if err := edit(attributes); err != nil {
			return err
		}
	}
	incarnation, peers := s.roster.toSave()
	stored := &membershipv1.StoredMember{
		ReservedIncarnation:  incarnation + incarnationReserve,
		Attributes:           attributes,
		ConfiguredAttributes: s.cfg.Attributes,
		Peers:                peers,
	}
	if err := writeFile(s.cfg.FS, s.cfg.Dir, memberFile, stored); err != nil {
		return err
	}
	s.roster.reserve(stored.GetReservedIncarnation(), attributes)
	return nil
}

// saveLoop keeps the peers and the incarnation on disk, and saves what is left when ctx ends. A
// failure does not stop the node, which can still serve reads from a full disk.
func (s *Service) saveLoop(ctx context.Context) {
	for {
		select {
		case <-s.roster.unsaved:
		case <-ctx.Done():
			if len(s.roster.unsaved) == 0 {
				return
			}
		}
		stopping, pause := ctx.Err() != nil, s.perMembers(saveInterval, 100)
		if err := s.save(context.WithoutCancel(ctx), nil); err != nil {
			s.log.Error("cannot save the membership state", "error", err)
			s.roster.unsaved.Raise()
			pause = saveRetryInterval
		}
		if stopping {
			return
		}
		notify.Wait(ctx, nil, pause)
	}
}
