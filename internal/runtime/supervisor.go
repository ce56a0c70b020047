package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
)

// wish is what the group wants of a slot. The zero value wants it gone.
type wish struct {
	role Role
	era  group.MembershipEpoch // of an active role
}

func (w wish) follows() bool { return w.role == Standby || w.role == Warmup }

const unknownLag = -1

// slot is one task's place in the instance, from its assignment until its store
// is closed.
type slot struct {
	in     *instance
	spec   topology.Task
	logger *zap.Logger
	desk   desk

	// These belong to the slot's goroutine, or to the worker that has its run.
	state   *bytestore.State
	savedAt time.Time
	// written holds, by writtenKey, how far the last commit says that each changelog goes.
	written map[string]int64
	// offer is also written by a commit in flight, and read only when there is none.
	offer offer
	// rebuilds counts the times in quick succession that the state was thrown away.
	rebuilds  int
	rebuiltAt time.Time

	// The instance's lock guards the rest.
	wish   wish
	cancel context.CancelFunc // ends the work on an outdated wish
	// claim is the era in which the task may still commit, or zero.
	claim  group.MembershipEpoch
	worker *worker
	run    *run
	// lag counts changelog offsets to restore; inputLag, a run's offsets to process.
	lag, inputLag, position, diskBytes int64
	// nearAt is when lag was last acceptable. announced says that the leader knows.
	nearAt      time.Time
	announced   bool
	timeHolders []string
}

// setWish is called with the instance's lock held.
func (s *slot) setWish(w wish) {
	if s.cancel != nil && w != s.wish && (!w.follows() || !s.wish.follows()) {
		s.cancel()
	}
	s.wish = w
	if w.role == Active {
		s.claim = w.era
	}
}

// live serves one wish after another.
func (s *slot) live() {
	for {
		ctx, w := s.nextWish()
		if w.role == "" {
			s.closeState()
			if s.retire() {
				return
			}
			continue
		}
		if err := s.serve(ctx, w); err != nil && !s.rebuildAfter(err) {
			s.in.fail(s.naming(err))
			<-ctx.Done()
		}
	}
}

// naming says which stores share the folder that a disk error is about.
func (s *slot) naming(err error) error {
	if _, disk := errors.AsType[*bytestore.Error](err); !disk {
		return err
	}
	var names []string
	for _, store := range s.spec.Stores {
		names = append(names, store.Name)
	}
	return fmt.Errorf("stores %q: %w", names, err)
}

// nextWish is also the moment at which a claim ends: no commit is in flight here.
func (s *slot) nextWish() (context.Context, wish) {
	in := s.in
	in.mu.Lock()
	defer in.mu.Unlock()
	if s.cancel != nil {
		s.cancel()
	}
	var ctx context.Context
	ctx, s.cancel = context.WithCancel(context.Background())
	if claim := s.claim; claim != 0 && s.wish.role != Active {
		s.claim = 0
		s.worker = nil
		if claim == in.era {
			in.release()
		}
		in.app.stats.Forget(s.spec.ID)
	}
	return ctx, s.wish
}

func (s *slot) retire() bool {
	in := s.in
	in.mu.Lock()
	defer in.mu.Unlock()
	if s.wish.role != "" || s.claim != 0 {
		return false
	}
	s.cancel()
	delete(in.slots, s.spec.ID)
	if onDisk(s.spec) {
		in.idle[s.spec.ID] = idleFolder{position: s.position, since: time.Now()}
	}
	return true
}

func onDisk(spec topology.Task) bool {
	return slices.ContainsFunc(spec.Stores, func(store bytestore.Spec) bool { return !store.InMemory })
}

// serve returns nil when ctx has ended.
func (s *slot) serve(ctx context.Context, w wish) (err error) {
	if s.state == nil {
		s.state, err = s.in.openState(s.in.dir.Task(s.spec.ID), s.spec, s.logger)
		if err != nil {
			return err
		}
	}
	if w.follows() {
		return unlessEnded(ctx, s.restore(ctx, false))
	}
	return s.own(ctx, w.era)
}

// unlessEnded hides the error of work that was called off.
func unlessEnded(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// maxRebuilds stops a disk that damages whatever is written to it from looping.
const (
	maxRebuilds            = 3
	rebuildsForgottenAfter = time.Hour
)

// rebuildAfter throws away a damaged store, and reports whether it did.
func (s *slot) rebuildAfter(err error) bool {
	if time.Since(s.rebuiltAt) > rebuildsForgottenAfter {
		s.rebuilds = 0
	}
	if !damaged(err) || s.rebuilds >= maxRebuilds {
		return false
	}
	s.rebuilds += 1
	s.rebuiltAt = time.Now()
	s.logger.Warn("the task's files are damaged; rebuilding from the changelog", zap.Error(err))
	s.closeState()
	s.in.mu.Lock()
	s.position = 0
	s.lag = unknownLag
	s.in.mu.Unlock()
	return s.in.discard(s.in.dir.Task(s.spec.ID)) == nil
}

func (s *slot) closeState() {
	if s.state == nil {
		return
	}
	if s.state.Err() == nil {
		s.notePosition()
	}
	if err := s.state.Close(); err != nil {
		s.logger.Warn("cannot write the task's latest state to disk; the next start restores it", zap.Error(err))
	}
	s.state = nil
}

// saveInterval bounds the changelog tail that is replayed after a crash.
const saveInterval = 5 * time.Second

// saveIfDue starts writing committed state to disk, now and then.
func (s *slot) saveIfDue(now time.Time) error {
	if now.Sub(s.savedAt) < saveInterval {
		return s.state.Err()
	}
	s.savedAt = now
	s.notePosition()
	return s.state.FlushEvery(now, 0)
}

func (s *slot) notePosition() {
	var position int64
	for _, store := range s.state.Stores() {
		if !store.InMemory {
			position += store.Position.Offset
		}
	}
	s.noteSizes()
	size := s.state.DiskBytes()
	s.in.mu.Lock()
	moved := position != s.position
	s.position = position
	s.diskBytes = size
	s.in.mu.Unlock()
	if moved {
		s.in.dir.SavePosition(s.spec.ID, position)
	}
}
