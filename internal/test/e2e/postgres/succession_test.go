package postgres

import (
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/pgtest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/postgres"
)

func TestASavepointDoesNotRepeatWhatACopyHasWritten(t *testing.T) {
	blue := newSite(t)
	blue.process("a", "b")
	dir := blue.savepoint()
	green := blue.as("green")
	green.restore(dir)
	green.process("a", "b")

	blue.restore(dir)
	apptest.WantError(t, blue.runToEnd(), "after the restored savepoint", green.ID)
	blue.want("a|2", "b|2")

	blue.db.Exec(`update counts set n = 1; update tallies set n = 1; truncate log; insert into log (name) values ('a'), ('b')`)
	blue.db.Exec("delete from millrace_sink_positions where application = $1", green.ID)
	blue.process("a")
	blue.want("a|3", "b|2")
}

func TestASinkThatGotNothingSinceARestoreCanBeRestoredAgain(t *testing.T) {
	s := newSite(t)
	s.process("a", "b")
	s.restore(s.savepoint())
	s.process()
	s.restore(s.savepoint())
	s.process("a")
	s.want("a|2", "b|1")
}

func TestAWriterThatOutlivesARestoreIsFenced(t *testing.T) {
	s := newSite(t)
	s.process("a")
	dir := s.savepoint()
	sink := postgres.Func(s.pool, tally)
	positions, err := sink.Positions(t.Context(), s.ID, "tallies")
	apptest.Must(t, err)
	apptest.Equal(t, len(positions), 2)
	var wake []func() error
	for partition := range positions {
		zombie, position, err := sink.Open(t.Context(), partition)
		apptest.Must(t, err)
		batch := streams.SinkBatch[string, string]{Records: []streams.Record[string, string]{{Key: "a"}}, From: position.Offset}
		wake = append(wake, func() error { return zombie.Write(t.Context(), batch) })
	}

	s.restore(dir)
	s.process("a")
	for _, write := range wake {
		if err := write(); !serde.IsRetryable(err) {
			t.Errorf("a write from the old topic gave: %v", err)
		}
	}
	s.want("a|2")
}

func TestSinksShareOneConnectionUnderAtLeastOnce(t *testing.T) {
	s := newSite(t)
	s.pool = pgtest.Open(t, s.db.URL+"&pool_max_conns=1").Pool
	for _, keys := range [][]string{{"a", "b", "a"}, {"b", "c"}} {
		s.Send(keys...)
		apptest.Must(t, s.Start(s.topology(), streams.StopAtEnd(), streams.AtLeastOnce()).Failure())
	}
	s.want("a|2", "b|2", "c|1")
}
