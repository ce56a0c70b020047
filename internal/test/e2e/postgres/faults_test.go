package postgres

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/internal/test/pgtest"
	"github.com/millrace/millrace/streams"
)

func TestLostCommitRepliesRepeatNothing(t *testing.T) {
	s := newSite(t)
	proxy := pgtest.StartProxy(t, s.db.URL)
	s.pool = pgtest.Open(t, proxy.URL()).Pool
	in := s.Start(s.topology())
	s.Send("a")
	s.await(in, "a|1")
	var lost atomic.Int64
	wrote := false
	proxy.On(func(tag string) pgtest.Action {
		wrote = wrote || tag == "COPY 1" || tag == "INSERT 0 1"
		if tag != "COMMIT" || !wrote || lost.Load() >= 12 {
			return pgtest.Pass
		}
		wrote = false
		lost.Add(1)
		return pgtest.Cut
	})
	sent := 1
	for lost.Load() < 12 {
		s.Send("a")
		sent++
		s.await(in, fmt.Sprint("a|", sent))
	}
	s.settle(in, fmt.Sprint("a|", sent))
}

func TestAFrozenOwnerIsPushedAside(t *testing.T) {
	s := newSite(t)
	proxy := pgtest.StartProxy(t, s.db.URL)
	s.pool = pgtest.Open(t, proxy.URL()).Pool
	frozen := s.StartTapped(s.topology())
	s.Send("a")
	s.await(frozen, "a|1")
	held := proxy.Once("COPY 1", pgtest.Hold)
	s.Send("a")
	frozen.Until("a COPY to be held", func() bool {
		select {
		case <-held:
			return true
		default:
			return false
		}
	})
	frozen.Tap.On(kafkatest.Cut)

	s.pool = s.db.Pool
	successor := s.Start(s.topology())
	s.Send("a")
	s.await(successor, "a|3")
	proxy.Release()
	frozen.Crash()
	s.settle(successor, "a|3")
}

func TestACrashOfTheDatabaseIsWaitedOut(t *testing.T) {
	pgtest.Need(t)
	base := apptest.NewSite(t, 2)
	// Commits that are not waited for may be lost with the crash. Their positions are lost with them.
	server := pgtest.StartServer(t, pgtest.Config{Settings: map[string]string{"synchronous_commit": "off", "wal_writer_delay": "10s"}})
	s := siteWith(base, pgtest.Open(t, server.URL()))
	s.db.Exec("checkpoint")
	in := s.Start(s.topology())
	s.Send("a", "b")
	s.await(in, "a|1", "b|1")
	server.Crash()
	s.Send("a", "b")
	s.Drained(in, s.In)
	in.Until("the failure to show", func() bool {
		return slices.ContainsFunc(in.Status().Sinks, func(sink streams.SinkStatus) bool { return sink.Failing > 0 })
	})
	apptest.Must(t, server.Restart(t.Context()))
	s.settle(in, "a|2", "b|2")

	address, err := url.Parse(server.URL())
	apptest.Must(t, err)
	password, _ := address.User.Password()
	if !in.Logged("failed to connect") || in.Logged(password) || strings.Contains(fmt.Sprint(in.Status()), password) {
		t.Error("the log must have the failure, and neither it nor the status the password")
	}
}

func TestRefusedRowsMeetThePolicyAndTheRestLand(t *testing.T) {
	s := newSite(t)
	s.db.Exec("create table words (word text primary key); insert into words values ('a');" +
		"alter table log add foreign key (word) references words deferrable initially deferred")
	var records []*kgo.Record
	for i := range 100 {
		word := "a"
		if bad, ok := map[int]string{7: "nul\x00", 40: "\xff", 41: "unknown"}[i]; ok {
			word = bad
		}
		records = append(records, kafkatest.Record(s.In, "k", word))
	}
	kafkatest.Produce(t, s.Brokers, records...)
	apptest.WantError(t, s.runToEnd(), s.ID+"-log-sink", "offset 7", "NUL")

	s.policy = []streams.BuilderOption{streams.OnProduceError(streams.DeadLetter(s.Out))}
	apptest.Must(t, s.runToEnd())
	apptest.Equal(t, s.db.Rows("select word, count(*) from log group by 1"), []string{"a|97"})
	var letters []string
	for _, letter := range kafkatest.ReadAll(t, s.Brokers, s.Out) {
		letters = append(letters, string(letter.Value))
	}
	apptest.Equal(t, letters, []string{"nul\x00", "\xff", "unknown"})
}

func TestAWrongTableStopsTheStartWhateverThePolicy(t *testing.T) {
	s := newSite(t)
	s.policy = []streams.BuilderOption{streams.OnProduceError(streams.Skip())}
	s.db.Exec("alter table counts drop constraint counts_pkey")
	apptest.WantError(t, s.Start(s.topology()).Failure(), "CREATE UNIQUE INDEX ON public.counts (name)")
	s.db.Exec("CREATE UNIQUE INDEX ON public.counts (name)")
	s.process("a")
	s.want("a|1")
}
