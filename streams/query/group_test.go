package query_test

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/query"
)

// signing counts keys, and notes which instance last handled each. So work that is
// aborted on one instance differs from the same work done again on another.
func signing(s *apptest.Site, name string, options ...streams.Option) *node {
	b := streams.NewBuilder()
	in := b.Stream(textTopic(s.In))
	in.GroupByKey().Count("counts")
	in.MapValues(func(string) string { return name }).ToTable("signatures")
	return startNode(s.T, s.Brokers, s.ID, name, must(b.Build()), []string{"counts", "signatures"}, options...)
}

// keyIn returns a key of a partition, other than those of keyNames.
func keyIn(partition, partitions int32) string {
	for key := "x"; ; key += "x" {
		if record.Partition([]byte(key), partitions) == partition {
			return key
		}
	}
}

func TestAnOwnerThatIsCutOffStopsAnsweringBeforeItIsReplaced(t *testing.T) {
	s := apptest.NewSite(t, 2)
	a, b := signing(s, "a"), signing(s, "b")
	awaitShares(t, 1, a, b)
	key := keyIn(a.partitions(streams.Active)[0], 2)
	s.Send(key)
	awaitCount(t, b, key, 1)

	a.tap.On(kafkatest.Cut)
	s.Send(key)
	awaitCount(t, b, key, 2)
	apptest.Equal(t, len(a.partitions(streams.Active)), 1) // It has not heard of its eviction.
	got, _, err := a.counts().Get(t.Context(), key)
	if unavailable, ok := errors.AsType[*query.UnavailableError](err); got != 2 && (!ok || unavailable.Store != "counts") {
		t.Fatalf("the old owner gives %d, %v; want the new count or a retryable error", got, err)
	}
	if got, _, err := a.counts().Get(t.Context(), key, query.MaxStaleness(time.Second)); got != 2 && !query.IsRetryable(err) {
		t.Fatalf("the old owner, silent for a session, gives %d, %v as under a second old", got, err)
	}
	awaitCount(t, a, key, 1, query.MaxStaleness(time.Hour))

	a.tap.Rule(nil)
	awaitCount(t, a, key, 2)
}

func TestAStandbyAnswersOnlyWithinTheStatedStaleness(t *testing.T) {
	s := apptest.NewSite(t, 2)
	patient := []streams.Option{streams.Standbys(1), streams.SessionTimeout(2 * time.Minute)}
	a, b := signing(s, "a", patient...), signing(s, "b", patient...)
	awaitShares(t, 1, a, b)
	key := keyIn(a.partitions(streams.Active)[0], 2)
	s.Send(key)
	awaitCount(t, b, key, 1)

	a.server.Close()
	if _, _, err := b.counts().Get(t.Context(), key); !query.IsRetryable(err) {
		t.Fatalf("with the owner out of reach: %v; want a retryable error", err)
	}
	s.Send(key)
	awaitCount(t, b, key, 2, query.MaxStaleness(2*time.Second))

	b.tap.On(kafkatest.Cut, kmsg.Fetch)
	kafkatest.Eventually(t, "the standby to fall behind", func() bool {
		_, _, err := b.counts().Get(t.Context(), key, query.MaxStaleness(time.Second))
		return query.IsRetryable(err)
	})
	page := must(b.counts().All(t.Context(), state.Ascending, query.MaxStaleness(time.Hour)))
	apptest.Equal(t, []any{len(page.Entries), page.Entries[0].Value}, []any{1, int64(2)})
	b.tap.Rule(nil)
}

func TestARestoreIsNeverTakenForAMissingKey(t *testing.T) {
	s := apptest.NewSite(t, 1)
	first := signing(s, "first")
	s.Send("k")
	awaitCount(t, first, "k", 1)
	first.stop()
	if _, _, err := first.counts().Get(t.Context(), "k"); !query.IsRetryable(err) {
		t.Fatalf("after the stop: %v; want a retryable error", err)
	}

	restoring, resume := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() { close(restoring); <-resume })
	second := signing(s, "second", streams.OnRestore(func(streams.StoreProgress) { hold() }))
	<-restoring
	_, _, getErr := second.counts().Get(t.Context(), "k", query.MaxStaleness(time.Hour))
	_, scanErr := second.counts().All(t.Context(), state.Ascending)
	close(resume)
	if !query.IsRetryable(getErr) || !query.IsRetryable(scanErr) {
		t.Fatalf("during the restore: %v and %v; want retryable errors", getErr, scanErr)
	}
	apptest.Equal(t, retried(t, "the restore", func() (int64, error) {
		count, _, err := second.counts().Get(t.Context(), "k")
		return count, err
	}), 1)
}

func TestWithoutAHandlerAnInstanceAnswersForWhatItHolds(t *testing.T) {
	s := apptest.NewSite(t, 2)
	builder := streams.NewBuilder()
	builder.Stream(textTopic(s.In)).GroupByKey().Count("counts")
	builder.GlobalTable("all", textTopic(s.Out))
	topology := must(builder.Build())
	a, b := startNode(t, s.Brokers, s.ID, "a", topology, nil), startNode(t, s.Brokers, s.ID, "b", topology, nil)
	awaitShares(t, 1, a, b)
	key := keyIn(a.partitions(streams.Active)[0], 2)
	s.Send(key)
	awaitCount(t, a, key, 1)
	var err error
	kafkatest.Eventually(t, "an answer", func() bool {
		_, _, err = b.counts().Get(t.Context(), key)
		return !query.IsRetryable(err)
	})
	apptest.WantError(t, err, "Advertise")

	kafkatest.Produce(t, s.Brokers, kafkatest.Record(s.Out, keyIn(0, 2), "zero"), kafkatest.Record(s.Out, keyIn(1, 2), "one"))
	all := must(query.From(b.App).KeyValue[string, string]("all"))
	kafkatest.Eventually(t, "the global table's rows", func() bool { return len(must(all.All(t.Context(), state.Ascending)).Entries) == 2 })
	fresh := func() (string, error) {
		value, _, err := all.Get(t.Context(), keyIn(1, 2), query.MaxStaleness(2*time.Second))
		return value, err
	}
	apptest.Equal(t, retried(t, "a fresh row", fresh), "one")
	b.tap.On(kafkatest.Cut, kmsg.Fetch)
	kafkatest.Eventually(t, "the global table to fall behind", func() bool {
		_, err := fresh()
		return query.IsRetryable(err)
	})
	b.tap.Rule(nil)
}

func TestAStuckFunctionHoldsUpScansButNotGets(t *testing.T) {
	s := apptest.NewSite(t, 1)
	stuck, resume := make(chan struct{}), make(chan struct{})
	b := streams.NewBuilder()
	b.Stream(textTopic(s.In)).Peek(func(key, _ string) {
		if key == "stuck" {
			close(stuck)
			<-resume
		}
	}).GroupByKey().Count("counts")
	n := startNode(t, s.Brokers, s.ID, "a", must(b.Build()), nil)
	s.Send("k")
	awaitCount(t, n, "k", 1)
	s.Send("stuck")
	<-stuck
	defer close(resume)
	awaitCount(t, n, "k", 1)
	_, err := n.counts().All(t.Context(), state.Ascending)
	apptest.WantError(t, err, "too busy")
	if !query.IsRetryable(err) {
		t.Fatalf("%v is not retryable", err)
	}
}

func TestTheOwnersCommittedClockHidesExpiredRows(t *testing.T) {
	s := apptest.NewSite(t, 1)
	b := streams.NewBuilder()
	b.Table("prices", textTopic(s.In), streams.Versioned(time.Hour))
	topology := must(b.Build())
	at := func(key string, minutes int) *kgo.Record {
		return &kgo.Record{Topic: s.In, Key: []byte(key), Value: []byte("v"), Timestamp: time.Now().Truncate(24 * time.Hour).
			Add(time.Duration(minutes-24*60) * time.Minute)}
	}
	// The first version of "k" is still stored, for the times from minute 40 to 90.
	records := []*kgo.Record{at("k", 0), at("k", 90), at("clock", 100)}
	kafkatest.Produce(t, s.Brokers, records...)
	for _, name := range []string{"first", "successor"} {
		n := startNode(t, s.Brokers, s.ID, name, topology, nil)
		prices := must(query.From(n.App).Versioned[string, string]("prices"))
		holds := func(key string, minutes int) bool {
			return retried(t, "a version", func() (bool, error) {
				_, found, err := prices.GetAsOf(t.Context(), key, records[0].Timestamp.Add(time.Duration(minutes)*time.Minute))
				return found, err
			})
		}
		kafkatest.Eventually(t, "the last record", func() bool { return holds("clock", 100) })
		apptest.Equal(t, []bool{holds("k", 39), holds("k", 40)}, []bool{false, true})
		n.stop()
	}
}
