package outbox

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/base/pgschema"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/internal/test/pgtest"
	"github.com/millrace/millrace/streams"
)

// holdBeforeClearing relays a row while a lock keeps the relay from deleting it, and stops the instance there.
func (s *site) holdBeforeClearing(value string) {
	s.T.Helper()
	s.insert(value)
	lock := s.insertUncommitted()
	_, err := lock.Exec(s.T.Context(), `lock table outbox in share mode`)
	apptest.Must(s.T, err)
	in := s.StartTapped(s.topology())
	in.Until("the row to be committed to Kafka", func() bool { return relayOf(in).Relayed == 1 })
	_ = in.End()
	s.db.Exec(`select pg_terminate_backend(pid, 30000) from pg_stat_activity
		where datname = current_database() and wait_event_type = 'Lock'`)
	apptest.Must(s.T, lock.Rollback(s.T.Context()))
	apptest.Equal(s.T, s.db.Rows(`select value from outbox`), []string{value})
}

func TestARowThatWasSentAndNotClearedIsNotSentAgain(t *testing.T) {
	s := newSite(t, 1, plainTable)
	s.holdBeforeClearing("a")
	s.insert("b")
	s.emptied(s.Start(s.topology()))
	s.wantRelayed("a", "b")
}

func TestLostRepliesOfTheDatabase(t *testing.T) {
	s := newSite(t, 1, plainTable)
	topology, proxy := s.throughProxy()
	in := s.Start(topology)
	awaitRelaying(in)
	for _, tag := range []string{"SELECT 1", "UPDATE", "DELETE"} { // The read, the claim and the clearing.
		cut := proxy.Once(tag, pgtest.Cut)
		s.insert(tag)
		in.Until("the reply to be lost", func() bool { return isClosed(cut) })
		s.emptied(in)
	}
	s.insert("last")
	s.emptied(in)
	s.wantRelayed("SELECT 1", "UPDATE", "DELETE", "last")
	apptest.Equal(t, relayOf(in).Retries, 3)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestAZombieThatHasClaimedRowsCannotSendThem(t *testing.T) {
	s := newSite(t, 1, plainTable)
	topology, proxy := s.throughProxy()
	zombie := s.StartTapped(topology)
	awaitRelaying(zombie)
	// The reply to a claim begins with that to a SELECT of no rows. From then on the zombie hears nothing, and renews nothing.
	read := false
	proxy.On(func(tag string) pgtest.Action {
		if read && tag == "SELECT 0" {
			return pgtest.Hold
		}
		read = read || tag == "SELECT 2"
		return pgtest.Pass
	})
	s.insert("a", "b")
	zombie.Until("a claim", func() bool {
		return len(s.db.Rows(`select from millrace_outboxes where claimed_token is not null`)) == 1
	})
	successor := s.StartTapped(s.topology())
	s.emptied(successor)
	proxy.On(nil)
	proxy.Release()
	zombie.Until("the zombie to give up", func() bool { return !relayOf(zombie).Relaying })
	s.insert("c")
	s.emptied(successor)
	s.wantRelayed("a", "b", "c")
	apptest.Equal(t, relayOf(zombie).Relayed, 0)
}

func TestAnInstanceThatDiesInItsTransactionIsReplaced(t *testing.T) {
	s := newSite(t, 1, plainTable)
	first := s.StartTapped(s.topology())
	awaitRelaying(first)
	first.Runs(1)
	first.Tap.On(kafkatest.Cut, kmsg.EndTxn)
	s.insert("a", "b")
	first.Until("the records to be written", func() bool { return s.Offsets(s.In, true)[0] >= 2 })
	first.Crash()
	s.emptied(s.Start(s.topology()))
	s.wantRelayed("a", "b")
}

func TestOneInstanceRelaysAndHandsOver(t *testing.T) {
	s := newSite(t, 1, plainTable)
	first := s.Start(s.topology())
	awaitRelaying(first)
	second := s.Start(s.topology())
	s.insert("a")
	s.emptied(first)
	first.Pause()
	awaitRelaying(second)
	first.Resume()
	s.insert("b")
	s.emptied(second)
	second.Stop()
	s.insert("c")
	s.emptied(first)
	s.wantRelayed("a", "b", "c")
	apptest.Equal(t, []int64{relayOf(first).Relayed, relayOf(second).Relayed}, []int64{2, 1})
}

func TestADatabaseRestoredFromABackupIsRefused(t *testing.T) {
	s := newSite(t, 1, plainTable)
	s.insert("a")
	restore := s.db.Backup()
	in := s.Start(s.topology())
	s.emptied(in)
	in.Stop()
	restore()
	s.insert("b")
	err := s.Start(s.topology()).Failure()
	apptest.WantError(t, err, "restored from a backup")
	s.wantRelayed("a")

	s.db.Exec(`delete from outbox where value = 'a'`)
	s.obey(err)
	s.emptied(s.Start(s.topology()))
	s.wantRelayed("a", "b")
}

func TestALostPositionMattersOnlyWithAClaim(t *testing.T) {
	s := newSite(t, 1, plainTable)
	s.holdBeforeClearing("a")
	s.Delete(s.positionTopic())
	err := s.Start(s.topology()).Failure()
	apptest.WantError(t, err, "has lost the relay's position", "__millrace.outbox.id=1")
	s.db.Exec(`delete from outbox where id in (select unnest(claimed_ids) from millrace_outboxes)`)
	s.obey(err)

	s.insert("b")
	s.emptied(s.Start(s.topology()))
	s.wantRelayed("a", "b")
}

func TestAnOutageIsWaitedOutAndShowsNoPassword(t *testing.T) {
	pgtest.Need(t)
	s := &site{Site: apptest.NewSite(t, 1)}
	server := pgtest.StartServer(t, pgtest.Config{})
	s.db = pgtest.Open(t, server.URL())
	s.db.Exec(plainTable)
	s.insert("a")
	server.Crash()
	in := s.Start(s.topology(), streams.SessionTimeout(kafkatest.ShortSession))
	in.Runs(1)
	in.Until("a problem", func() bool { return relayOf(in).Problem != "" && in.Logged("cannot relay the outbox") })
	if password := s.db.Pool.Config().ConnConfig.Password; in.Logged(password) || strings.Contains(relayOf(in).Problem, password) {
		t.Error("the password is shown")
	}
	apptest.Must(t, server.Restart(t.Context()))
	s.emptied(in)
	s.wantRelayed("a")
	in.Until("the problem to end", func() bool { return relayOf(in).Problem == "" })
}

// After a failover, the pool can connect to a standby before its address leads to the new primary.
func TestAConnectionThatCannotWriteIsReplaced(t *testing.T) {
	s := newSite(t, 1, plainTable+";"+pgschema.Outboxes)
	s.insert("a")
	alter := "alter database " + s.db.Rows("select current_database()")[0]
	s.db.Exec(alter + " set default_transaction_read_only = on")
	in := s.Start(s.topologyOf(pgtest.Open(t, s.db.URL).Pool, "outbox"))
	in.Until("a write to fail", func() bool { return relayOf(in).Retries > 0 })
	s.db.Exec(alter + " reset default_transaction_read_only")
	s.emptied(in)
	s.wantRelayed("a")
}
