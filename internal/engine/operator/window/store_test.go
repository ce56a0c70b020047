package window_test

import (
	"fmt"
	"iter"
	"math"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/window"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// driveStore starts a topology with nothing but a store named "rows".
func driveStore(t *testing.T, spec window.StoreSpec, options ...operator.Option) *testutil.Driver {
	t.Helper()
	var b operator.Builder
	in := operator.Source(b.Step("source", "", nil),
		operator.TopicOf[string, string](&operator.TopicSpec{Name: "in", Keys: serde.String(), Values: serde.String()}), false)
	step := b.Step("keep", "rows", options)
	def := spec.Declare(step, "rows")
	step.Add(func(s *task.Step) error {
		window.OpenStore(s, def, spec, serde.String(), serde.String())
		task.Receive(s, 0, func(record.Record[string, string]) error { return nil })
		return nil
	}, in.Port)
	plan, err := b.Build()
	must(t, err)
	return testutil.NewDriver(t, (*streams.Topology)(topology.NewHandle(plan, b.Late)))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ms(n int64) time.Time { return time.UnixMilli(n) }

func wantEntries(t *testing.T, entries iter.Seq2[state.Entry[state.Windowed[string], string], error], want ...string) {
	t.Helper()
	var got []string
	for e, err := range entries {
		must(t, err)
		got = append(got, fmt.Sprintf("%s %d-%d %s", e.Key.Key, e.Key.Start.UnixMilli(), e.Key.End.UnixMilli(), e.Value))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

func wantChangelog(t *testing.T, d *testutil.Driver, want ...string) {
	t.Helper()
	var got []string
	for _, r := range d.Read(streams.NewTopic("test-rows-changelog", serde.Bytes(), serde.String())) {
		if r.NullValue {
			r.Value = "null"
		}
		got = append(got, fmt.Sprintf("%x=%s", r.Key, r.Value))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

func TestWindowStoreKeepsKeysWithACommonPrefixApart(t *testing.T) {
	for _, inMemory := range []bool{false, true} {
		d := driveStore(t, window.StoreSpec{Size: 10 * time.Millisecond, Retention: time.Hour}, operator.InMemory.Is(inMemory))
		rows := d.Window[string, string]("rows", 0)
		must(t, rows.Put("a", ms(0), "1"))
		must(t, rows.Put("aa", ms(0), "2"))
		must(t, rows.Put("a\x00", ms(5), "3"))
		must(t, rows.Put("a", ms(20), "4"))
		for _, next := range []func(){d.Commit, d.Restart, func() {}} {
			rows := d.Window[string, string]("rows", 0)
			wantEntries(t, rows.Fetch("a", ms(0), ms(math.MaxInt64), state.Ascending), "a 0-10 1", "a 20-30 4")
			wantEntries(t, rows.Fetch("a", time.Time{}, ms(20), state.Descending), "a 20-30 4", "a 0-10 1")
			wantEntries(t, rows.Fetch("a", ms(1), ms(19), state.Ascending))
			wantEntries(t, rows.Fetch("a", ms(-9), ms(-5), state.Ascending))
			wantEntries(t, rows.FetchAll(ms(0), ms(5), state.Ascending), "a 0-10 1", "aa 0-10 2", "a\x00 5-15 3")
			wantEntries(t, rows.All(state.Descending), "a 20-30 4", "a\x00 5-15 3", "aa 0-10 2", "a 0-10 1")
			next()
		}
	}
}

func TestWindowStoreLogsJavasBytesAndExpiresWithTombstones(t *testing.T) {
	d := driveStore(t, window.StoreSpec{Size: 10 * time.Millisecond, Retention: 16 * time.Millisecond})
	rows := d.Window[string, string]("rows", 0)
	must(t, rows.Put("a", ms(1), "1"))
	must(t, rows.Put("b", ms(16), "2"))
	d.Commit()
	wantChangelog(t, d, "61000000000000000100000000=1", "62000000000000001000000000=2")

	must(t, rows.Put("b", ms(17), "3"))
	if _, found, err := rows.Get("a", ms(1)); found || err != nil {
		t.Fatalf("an expired window is still there: %v", err)
	}
	d.Commit()
	wantChangelog(t, d, "62000000000000001100000000=3", "61000000000000000100000000=null")

	d.Restart()
	rows = d.Window[string, string]("rows", 0)
	must(t, rows.Put("c", ms(1), "too old"))
	must(t, rows.Put("d", ms(2), "4"))
	d.Commit()
	wantEntries(t, rows.All(state.Ascending), "d 2-12 4", "b 16-26 2", "b 17-27 3")
	if got := d.Dropped(window.Expired); got != 1 {
		t.Fatalf("%d writes were counted as expired, want 1", got)
	}
}

func TestSessionStoreFindsOverlaps(t *testing.T) {
	d := driveStore(t, window.StoreSpec{Sessions: true, Retention: time.Hour})
	rows := d.Session[string, string]("rows", 0)
	must(t, rows.Put("a", ms(1), ms(5), "1"))
	d.Commit()
	wantChangelog(t, d, "6100000000000000050000000000000001=1")
	must(t, rows.Put("a", ms(10), ms(12), "2"))
	must(t, rows.Put("aa", ms(0), ms(30), "3"))
	wantEntries(t, rows.Fetch("a", ms(5), ms(10), state.Ascending), "a 1-5 1", "a 10-12 2")
	wantEntries(t, rows.Fetch("a", ms(6), ms(9), state.Ascending))
	wantEntries(t, rows.FetchAll(ms(2), ms(3), state.Descending), "aa 0-30 3", "a 1-5 1")
	must(t, rows.Delete("a", ms(1), ms(5)))
	d.Commit()
	d.Restart()
	rows = d.Session[string, string]("rows", 0)
	wantEntries(t, rows.Fetch("a", ms(0), ms(99), state.Ascending), "a 10-12 2")
	if rows.Put("a", ms(2), ms(1), "backwards") == nil {
		t.Fatal("a session that ends before it starts was accepted")
	}
}
