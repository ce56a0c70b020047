package streams_test

import (
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func driveSuppressed(t *testing.T, options ...streams.StepOption) *testutil.Driver {
	b := streams.NewBuilder()
	calm := b.Table("rows", windowIn).Suppress("calm", 10*time.Millisecond, options...)
	calm.ToStream().To(windowOut)
	b.Stream(textTopic("lookups")).LeftJoinTable("lookup", calm, func(_ string, row streams.Optional[string]) string {
		return row.Or("none")
	}).To(textTopic("found"))
	return drive(t, b)
}

func TestSuppressForwardsTheLastChangeOnceTheFirstHasWaited(t *testing.T) {
	d := driveSuppressed(t)
	headers := []serde.Header{{Key: "empty", Value: []byte{}}, {Key: "null"}}
	pipeMillis(d, "b", "1", 0)
	pipeMillis(d, "a", "2", 0)
	d.PipeRecords(windowIn, text{Key: "a", Value: "", Time: time.UnixMilli(5), Headers: headers},
		text{Key: "b", NullValue: true, Time: time.UnixMilli(9)})
	wantDated(t, d)
	equal(t, pendingResults(d), 2)
	d.Restart()
	pipeMillis(d, "c", "3", 10)
	got := d.Read(windowOut)
	equal(t, pairs(got), []string{"a=", "b=null"})
	equal(t, []int64{got[0].Time.UnixMilli(), got[1].Time.UnixMilli()}, []int64{5, 9})
	equal(t, []bool{got[0].Headers[0].Value == nil, got[0].Headers[1].Value == nil}, []bool{false, true})
	equal(t, liveChangelogRows(d, "calm"), 2) // The change of c, and its place in the queue.
}

func TestSuppressForwardsTheOldestEarlyWhenFull(t *testing.T) {
	d := driveSuppressed(t, streams.MaxHeld(2), streams.IdleTimeout(time.Minute))
	pipeMillis(d, "b", "1", 1)
	pipeMillis(d, "a", "2", 2)
	d.Restart()
	pipeMillis(d, "c", "3", 3)
	wantDated(t, d, "b=1@1")
	d.Advance(time.Minute)
	wantDated(t, d, "a=2@2", "c=3@3")
	pipeMillis(d, "a", "4", 4)
	wantDated(t, d)
}

func TestSuppressShowsLookupsWhatItLastForwarded(t *testing.T) {
	d := driveSuppressed(t)
	for _, next := range []struct {
		key, value string
		at         int64
		found      string
	}{{"a", "1", 0, "a=none"}, {"b", "", 10, "a=1"}, {"a", "2", 11, "a=1"}, {"a", "3", 12, "a=1"}, {"b", "", 21, "a=3"}} {
		pipeMillis(d, next.key, next.value, next.at)
		d.Pipe(textTopic("lookups"), "a", "")
		wantRead(t, d, textTopic("found"), next.found)
	}
}

func TestSuppressMistakesFailBuild(t *testing.T) {
	b := streams.NewBuilder()
	b.Table("rows", windowIn, streams.Versioned(time.Hour)).Suppress("calm", -time.Second, streams.MaxHeld(0))
	_, err := b.Build()
	wantError(t, err, "a versioned table cannot be suppressed", "the wait is -1s", "MaxHeld is 0")
}
