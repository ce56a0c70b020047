package query_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/query"
	"github.com/millrace/millrace/testutil"
)

func TestAWaitFollowsAKeyFromOwnerToOwner(t *testing.T) {
	s := apptest.NewSite(t, 2)
	a, b := signing(s, "a"), signing(s, "b")
	awaitShares(t, 1, a, b)
	key := keyIn(a.partitions(streams.Active)[0], 2)
	row := must(b.counts().Wait(t.Context(), key, "", kafkatest.Timeout))
	apptest.Equal(t, row.Found, false)

	// expect starts a wait on b, and checks that the first thing it reports after a change is a count.
	expect := func(count int64, change func()) {
		t.Helper()
		ended := make(chan error)
		go func() {
			var err error
			row, err = b.counts().Wait(t.Context(), key, row.Revision, kafkatest.Timeout)
			ended <- err
		}()
		change()
		apptest.Must(t, <-ended)
		apptest.Equal(t, row.Value, count)
	}
	expect(1, func() { s.Send(key) })
	apptest.Equal(t, must(a.counts().Wait(t.Context(), key, "", kafkatest.Timeout)), row)

	// The owner holds the request. Reading every 50 ms would take ten.
	before := a.requests.Load()
	apptest.Equal(t, must(b.counts().Wait(t.Context(), key, row.Revision, 500*time.Millisecond)), row)
	if requests := a.requests.Load() - before; requests > 3 {
		t.Errorf("a wait in which nothing changed made %d requests", requests)
	}

	expect(2, func() {
		a.kill()
		awaitShares(t, 2, b)
		awaitCount(t, b, key, 1) // The restored row must not pass for a change.
		s.Send(key)
	})
	expect(3, func() { s.Send(key) })

	b.stop()
	if _, err := b.counts().Wait(t.Context(), key, row.Revision, time.Millisecond); !query.IsRetryable(err) {
		t.Errorf("a wait on a stopped instance ends with %v; want a retryable error", err)
	}
}

func TestWhatAWaitTakesForAChange(t *testing.T) {
	in, b := textTopic("in"), streams.NewBuilder()
	b.Table("rows", in)
	b.Table("versions", textTopic("other"), streams.Versioned(time.Hour))
	d := testutil.NewDriver(t, must(b.Build()), testutil.Partitions(3))
	rows := must(d.Stores().KeyValue[string, string]("rows"))
	last := must(rows.Wait(t.Context(), "k", "", time.Hour))
	expect := func(changed, found bool, value string) {
		t.Helper()
		timeout := time.Millisecond
		if changed {
			timeout = time.Hour
		}
		row := must(rows.Wait(t.Context(), "k", last.Revision, timeout))
		apptest.Equal(t, []any{row.Revision != last.Revision, row.Found, row.Value}, []any{changed, found, value})
		last = row
	}
	d.Pipe(in, "another key", "x")
	expect(false, false, "")
	d.Pipe(in, "k", "")
	expect(true, true, "")
	d.Pipe(in, "k", "a")
	expect(true, true, "a")
	d.Restart()
	expect(false, true, "a")
	d.Advance(time.Second)
	d.Pipe(in, "k", "b")
	d.Pipe(in, "k", "a")
	expect(true, true, "a")
	d.PipeRecords(in, streams.Record[string, string]{Key: "k", NullValue: true})
	expect(true, false, "")

	d.Pipe(textTopic("other"), "k", "v1")
	versions := must(d.Stores().Versioned[string, string]("versions"))
	apptest.Equal(t, must(versions.Wait(t.Context(), "k", last.Revision, time.Hour)).Value, "v1")

	_, err := rows.Wait(t.Context(), "k", last.Revision, time.Hour, query.MaxStaleness(time.Second))
	apptest.WantError(t, err, "MaxStaleness")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := rows.Wait(ended, "k", last.Revision, time.Hour); !errors.Is(err, context.Canceled) {
		t.Errorf("with its context ended, a wait gives %v", err)
	}
}

func TestAWaitFindsARowThatItsProducerPutElsewhere(t *testing.T) {
	type key struct{ ID int }
	b := streams.NewBuilder()
	b.Table("rows", streams.NewTopic("in", serde.JSON[key](), serde.String()))
	d := testutil.NewDriver(t, must(b.Build()), testutil.Partitions(16))
	rows := must(d.Stores().KeyValue[key, string]("rows"))
	none := must(rows.Wait(t.Context(), key{1}, "", time.Hour))
	d.Pipe(textTopic("in"), `{"ID": 1}`, "v")
	apptest.Equal(t, must(rows.Wait(t.Context(), key{1}, none.Revision, time.Hour)).Value, "v")
}
