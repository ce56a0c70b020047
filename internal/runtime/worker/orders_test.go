package worker_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/internal/engine/orders"
	"github.com/millrace/millrace/internal/kafka/txn"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/runtimetest"
)

func (s *site) post(order *orders.Order) {
	s.board.Post(order)
	s.pool.Wake()
	synctest.Wait()
}

// wantAck passes a commit that has come without waiting for the interval, and that answers an order.
func (s *site) wantAck(order *orders.Order, offset int64) txn.Batch {
	s.t.Helper()
	if len(s.commits) == 0 {
		s.t.Fatalf("no commit of offset %d has come at once", offset)
	}
	batch := s.wantCommit(offset)
	apptest.Equal(s.t, orders.ReadAck(batch.Tasks[0].Offsets[0].Metadata).Order, order.Token())
	s.answer(nil)
	return batch
}

func (s *site) wantNoCommit() {
	s.t.Helper()
	select {
	case batch := <-s.commits:
		s.t.Fatalf("got a commit of %+v; want none", batch.Tasks)
	case <-time.After(3 * commitInterval):
	}
}

func drainTo(round int, offset int64) *orders.Order {
	return &orders.Order{ID: "test", Round: round, Mode: orders.Drain, Bound: orders.Bound{{Topic: runtimetest.Input}: offset}}
}

func TestAHoldCommitsAtOnceAndThenNothingUntilItEnds(t *testing.T) {
	for _, mode := range []orders.Mode{orders.Hold, orders.HoldInput} {
		inSite(t, func(s *site) {
			s.start(1)
			s.send("a")
			hold := &orders.Order{ID: "test", Mode: mode}
			s.post(hold)
			s.wantAck(hold, 1)
			s.send("b")
			s.wantNoCommit()
			s.post(nil)
			batch := s.wantCommit(2)
			apptest.Equal(t, orders.ReadAck(batch.Tasks[0].Offsets[0].Metadata), orders.Ack{})
		})
	}
}

func TestAPausedTaskWithNothingToCommitAnswersEachRound(t *testing.T) {
	inSite(t, func(s *site) {
		s.paused.Store(true)
		s.start(1)
		s.send("a")
		rounds := []*orders.Order{{ID: "test", Mode: orders.HoldInput}, drainTo(1, 1), {ID: "test", Round: 2, Mode: orders.Hold}}
		for _, order := range rounds {
			s.post(order)
			s.wantAck(order, 0)
		}
	})
}

func TestATaskThatStartsUnderAHoldTakesNoRecordAndLeavesWithoutACommit(t *testing.T) {
	inSite(t, func(s *site) {
		hold := &orders.Order{ID: "test", Mode: orders.Hold}
		s.post(hold)
		s.send("a")
		task := s.start(1)
		s.wantAck(hold, 0)
		task.revoke()
		apptest.Equal(t, task.closed.Load(), true)
		s.wantNoCommit()
	})
}

func TestAnOrderThatComesDuringACommitIsAnsweredRightAfterIt(t *testing.T) {
	inSite(t, func(s *site) {
		s.start(1)
		s.send("a")
		s.wantCommit(1)
		s.send("b")
		hold := &orders.Order{ID: "test", Mode: orders.Hold}
		s.post(hold)
		s.answer(nil)
		s.wantAck(hold, 2)
	})
}

func TestABoundCutsABatchAndCanMoveEitherWay(t *testing.T) {
	inSite(t, func(s *site) {
		s.start(1)
		hold := &orders.Order{ID: "test", Mode: orders.HoldInput}
		s.post(hold)
		s.wantAck(hold, 0)
		s.send("a", "b", "c", "d", "e")
		// The answer comes first, and then the work.
		s.post(drainTo(1, 2))
		s.wantAck(drainTo(1, 2), 0)
		s.wantAck(drainTo(1, 2), 2)
		s.post(drainTo(2, 1))
		s.wantAck(drainTo(2, 1), 2)
		s.wantNoCommit()
		s.post(drainTo(3, 4))
		s.wantAck(drainTo(3, 4), 2)
		s.wantAck(drainTo(3, 4), 4)
		s.send("f")
		s.wantNoCommit()
		s.post(nil)
		s.wantCommit(6)
	})
}
