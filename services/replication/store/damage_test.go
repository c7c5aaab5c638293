package store_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/braid/braid/services/replication/store"
)

// harms are ways to damage the file of a copy of six batches.
func harms(r *rig, g *segment) map[string]func() {
	return map[string]func(){
		"file header":           func() { r.flip(g.path(), 17) },
		"batch header":          func() { r.flip(g.path(), g.position(1)+9) },
		"batch body":            func() { r.flip(g.path(), g.position(2)+100) },
		"last byte":             func() { r.flip(g.path(), g.position(6)-1) },
		"cut within a batch":    func() { r.truncate(g.path(), g.position(5)+100) },
		"cut between batches":   func() { r.truncate(g.path(), g.position(5)) },
		"cut to nothing":        func() { r.truncate(g.path(), 0) },
		"removed":               func() { require.NoError(r.t, r.mem.Remove(g.path())) },
		"another segment's now": func() { require.NoError(r.t, r.mem.Rename(newSegment(2).path(), g.path())) },
	}
}

func eachHarm(t *testing.T, test func(t *testing.T, r *rig, g *segment, harm func())) {
	for name := range harms(nil, nil) {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, r *rig) {
				g := newSegment(1, slices.Repeat([]int{large}, 6)...)
				other := newSegment(2, large)
				other.batches[0].Stamp(other.Base+1, 1)
				other.Base++
				r.write(other, 1)
				test(t, r, g, harms(r, g)[name])
			})
		})
	}
}

func (r *rig) requireMends(g *segment) {
	assert.Equal(r.t, store.Unknown, r.fence(g).State)
	assert.Equal(r.t, []store.ID{g.ID}, r.reported)
	require.ErrorIs(r.t, r.Seal(r.t.Context(), g.ID, g.end()), store.ErrDamaged)
	r.cutPower()
	assert.Equal(r.t, []store.Spec{g.Spec}, r.Damaged())
	assert.Equal(r.t, store.Unknown, r.fence(g).State)

	require.NoError(r.t, r.Fill(r.t.Context(), g.Spec, g.end(), g.fetch))
	r.cutPower()
	assert.Empty(r.t, r.Damaged())
	r.requireHolds(g, len(g.batches))
}

func TestDamagedOpenCopyAnswersUnknownUntilRebuilt(t *testing.T) {
	eachHarm(t, func(t *testing.T, r *rig, g *segment, harm func()) {
		r.write(g, 6)
		r.restart(harm)
		all, err := r.readAll(g)
		require.ErrorIs(t, err, store.ErrDamaged, "a reader must not see an early end")
		assert.Equal(t, string(g.bytes(0, 6)[:len(all)]), string(all))
		r.requireMends(g)
	})
}

func TestVerifyFindsDamageToASealedCopy(t *testing.T) {
	eachHarm(t, func(t *testing.T, r *rig, g *segment, harm func()) {
		r.seal(g)
		r.requireHolds(g, 6)
		harm()
		_, err := r.Verify(t.Context(), g.ID, nil)
		require.ErrorIs(t, err, store.ErrDamaged)
		r.requireMends(g)
	})
}

func TestLiveCopyThatLostItsFileAnswersUnknown(t *testing.T) {
	for _, name := range []string{"removed", "cut between batches"} {
		t.Run(name, func(t *testing.T) {
			run(t, func(_ *testing.T, r *rig) {
				g := newSegment(1, slices.Repeat([]int{large}, 6)...)
				r.write(g, 6)
				harms(r, g)[name]()
				r.requireMends(g)
			})
		})
	}
}

func TestReadThatMeetsDamageStopsTheWriter(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		g := newSegment(1, small, large, large, small)
		w := r.write(g, 3)
		r.flip(g.path(), g.position(1)+100)
		all, err := r.readAll(g)
		require.ErrorIs(t, err, store.ErrDamaged)
		assert.Equal(t, g.bytes(0, 1), all)
		after, err := r.peer(g)(t.Context(), g.offset(2))
		require.NoError(t, err)
		assert.Equal(t, g.bytes(2, 3), after)
		require.ErrorIs(t, w.Append(g.batches[3]), store.ErrDamaged)
		r.requireMends(g)
	})
}

func TestFaultAboveTheMarkIsATornTail(t *testing.T) {
	// The power cut loses the mark of the last write, so recovery cannot know that it was synced.
	for name, size := range map[string]int{"segment": large, "journal": small} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, r *rig) {
				g := newSegment(1, size, size, size)
				r.write(g, 3)
				r.cutPower(func() {
					if size == large {
						r.flip(g.path(), g.position(2)+100)
					} else {
						path, at := r.inJournal(g.batches[2])
						r.flip(path, at+100)
					}
				})
				for range 2 {
					r.requireHolds(g, 2)
					assert.True(t, r.fence(g).Torn)
					r.cutPower()
				}
				require.NoError(t, r.Fill(t.Context(), g.Spec, g.end(), g.fetch))
				r.requireHolds(g, 3)
			})
		})
	}
}

func TestDamagedJournalDataCostsOnlyItsOwnCopy(t *testing.T) {
	for i := range 3 {
		run(t, func(t *testing.T, r *rig) {
			g, other := newSegment(1, small, small, small), newSegment(2, small)
			r.write(other, 1)
			r.write(g, 3)
			r.restart(func() {
				path, at := r.inJournal(g.batches[i])
				r.flip(path, at+100)
			})
			r.requireHolds(other, 1)
			assert.False(t, r.fence(other).Torn)
			r.requireMends(g)
		})
	}
}

func TestLostJournalEntriesCountAgainstEveryCopyThatReliedOnIt(t *testing.T) {
	for name, harm := range map[string]func(r *rig, path string, at int){
		"entry header": func(r *rig, path string, at int) { r.flip(path, at-15) },
		"file header":  func(r *rig, path string, _ int) { r.flip(path, 9) },
		"cut":          func(r *rig, path string, at int) { r.truncate(path, at-44) },
		"removed":      func(r *rig, path string, _ int) { require.NoError(r.t, r.mem.Remove(path)) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, r *rig) {
				g, sealed := newSegment(1, small, small), newSegment(2, small)
				r.seal(sealed)
				r.write(g, 2)
				r.restart(func() {
					path, at := r.inJournal(g.batches[1])
					harm(r, path, at)
				})
				r.cutPower()
				assert.Equal(t, []store.Spec{g.Spec}, r.Damaged())
				assert.Equal(t, store.Unknown, r.fence(g).State)
				r.requireHolds(sealed, 1)
			})
		})
	}
}

func TestLostOrDamagedInventoryNamesTheRemedy(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		const path = "store/inventory"
		r.write(newSegment(1, small), 1)
		r.fence(newSegment(2))
		r.stop()
		for at := range r.file(path) {
			r.flip(path, at)
			require.ErrorContains(t, r.open(at%2 == 0), "rejoin as a new node", "byte %d", at)
			r.flip(path, at)
		}
		for len(r.file(path)) > 0 {
			size := len(r.file(path)) - 1
			r.truncate(path, size)
			require.ErrorContains(t, r.open(false), "rejoin as a new node", "size %d", size)
		}
		require.NoError(t, r.mem.Remove(path))
		require.ErrorContains(t, r.open(false), "rejoin as a new node")
	})
}

func TestBadIndexAloneIsRebuilt(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		g := newSegment(1, slices.Repeat([]int{large}, 10)...)
		r.seal(g)
		path := g.path() + ".index"
		good := string(r.file(path))
		verify := func() {
			_, err := r.Verify(t.Context(), g.ID, nil)
			require.NoError(t, err)
		}
		for _, use := range []func(){verify, func() { r.requireHolds(g, 10) }} {
			r.restart(func() { r.flip(path, 30) })
			use()
			assert.Equal(t, good, string(r.file(path)))
			r.restart(func() { require.NoError(t, r.mem.Remove(path)) })
			use()
			assert.Equal(t, good, string(r.file(path)))
		}
		assert.Empty(t, r.reported)
	})
}

func TestVerifyKeepsToItsRate(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		g := newSegment(1, large, large, small)
		r.write(g, 3)
		began := time.Now()
		bytes, err := r.Verify(t.Context(), g.ID, rate.NewLimiter(1000, 1000))
		require.NoError(t, err)
		assert.Equal(t, uint64(len(g.bytes(0, 3))), bytes)
		assert.InDelta(t, float64(bytes-1000)/1000, time.Since(began).Seconds(), 0.01)
	})
}

func TestCopiesDamagedInDifferentPlacesMendEachOther(t *testing.T) {
	for name, sealed := range map[string]bool{"open": false, "sealed": true} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, a *rig) {
				g := newSegment(1, slices.Repeat([]int{small}, 12)...)
				rigs := []*rig{a, newRig(t)}
				for i, r := range rigs {
					require.NoError(t, r.Fill(t.Context(), g.Spec, g.end(), g.fetch))
					if sealed {
						require.NoError(t, r.Seal(t.Context(), g.ID, g.end()))
					}
					r.restart(func() {
						r.flip(g.path(), g.position(1+3*i)+9)
						r.flip(g.path(), g.position(7+3*i)+9)
					})
					_, err := r.Verify(t.Context(), g.ID, nil)
					require.ErrorIs(t, err, store.ErrDamaged)
				}
				for round := range 6 {
					r, peer := rigs[round%2], rigs[1-round%2]
					err := r.Fill(t.Context(), g.Spec, g.end(), func(ctx context.Context, from uint64) ([]byte, error) {
						_, err := r.peer(g)(ctx, from)
						require.ErrorIs(t, err, store.ErrDamaged, "only what is lost is fetched")
						return peer.peer(g)(ctx, from)
					})
					assert.Equal(t, err != nil, r.fence(g).State == store.Unknown)
				}
				for _, r := range rigs {
					r.requireHolds(g, 12)
					assert.Empty(t, r.list("drafts"))
				}
			})
		})
	}
}
