package worker_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/internal/engine/orders"
	"github.com/millrace/millrace/internal/test/apptest"
)

func TestAHaltedShadowGoesOnUnmutedWithNoRestart(t *testing.T) {
	inSite(t, func(s *site) {
		s.board.Watch(s.pool.Wake)
		s.board.Post(&orders.Order{Muted: true})
		o := s.start(1)
		s.send("a")
		s.board.Post(&orders.Order{ID: "cutover", Round: 1, Mode: orders.Hold, Muted: true})
		s.wantCommit(1)
		s.answer(nil)
		s.send("b")
		s.board.Post(&orders.Order{})
		s.wantCommit(2)
		s.answer(nil)
		apptest.Equal(t, o.closed.Load(), false)
	})
}

func TestATaskThatMissedTheHaltCommitsNothingMore(t *testing.T) {
	for name, muted := range map[string]bool{"a shadow that is promoted": true, "an application that turns out to be a shadow": false} {
		t.Run(name, func(t *testing.T) {
			inSite(t, func(s *site) {
				s.board.Watch(s.pool.Wake)
				s.board.Post(&orders.Order{Muted: muted})
				o := s.start(1)
				s.send("a")
				s.board.Post(&orders.Order{Muted: !muted})
				time.Sleep(2 * commitInterval) // The clock is synctest's.
				synctest.Wait()
				apptest.Equal(t, len(s.commits), 0)
				apptest.Equal(t, o.closed.Load(), true)
			})
		})
	}
}
