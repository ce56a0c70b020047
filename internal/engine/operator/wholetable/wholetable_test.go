package wholetable_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/driver"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

func text(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%.2000s", diff)
	}
}

// shadow is a muted topology whose table "rows" is to be written out.
type shadow struct {
	*driver.Driver
	t *testing.T
}

// request is how. Old is the old table's changelog, as "key" for a row and "-key" for a tombstone.
type request struct {
	partitions int32
	output     string
	old        []string
}

func start(t *testing.T, b *streams.Builder, r request) shadow {
	t.Helper()
	built, err := b.Build()
	must(t, err)
	plan := (*topology.Handle)(built).Plan()
	writeOut := func(spec topology.Task) *task.WriteOut {
		i := slices.IndexFunc(spec.Subtopology.Stores, func(s *topology.Store) bool { return s.Name == "rows" })
		if i < 0 {
			return nil
		}
		table := task.TableWriteOut{Store: spec.Subtopology.Stores[i]}
		table.Route = plan.WriteOutRoute(table.Store, r.output)
		if r.old != nil {
			table.Old = &task.OldTable{Mixed: true, Read: r.readOld}
		}
		return &task.WriteOut{Tables: []task.TableWriteOut{{}, table}} // The first is another task's.
	}
	d, err := driver.New(plan, driver.Config{
		App: "green", Partitions: max(r.partitions, 1), Start: time.UnixMilli(1000), CommitEvery: 1, CacheBytes: 1 << 20,
		Muted: true, WriteOut: writeOut,
	})
	must(t, err)
	t.Cleanup(func() { must(t, d.Close()) })
	return shadow{Driver: d, t: t}
}

func (r request) readOld(_ context.Context, visit func(*record.Raw) error) error {
	for _, entry := range r.old {
		key, deleted := strings.CutPrefix(entry, "-")
		raw := &record.Raw{Key: []byte(key), Time: 5}
		if !deleted {
			raw.Value = []byte("old")
		}
		if err := visit(raw); err != nil {
			return err
		}
	}
	return nil
}

// queue takes pairs, as "key=value".
func (s shadow) queue(pairs ...string) {
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		s.Append("in", record.Partition([]byte(key), s.Partitions("in")), record.Raw{Key: []byte(key), Value: []byte(value), Time: 10})
	}
}

// finish runs the tasks until they have committed so many rows and tombstones. They look for old keys in the background.
func (s shadow) finish(records int) error {
	deadline := time.Now().Add(time.Minute)
	for s.Totals().WrittenOut["rows"] < int64(records) {
		if err := s.Commit(); err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%v are written out, want %d", s.Totals().WrittenOut, records)
		}
		runtime.Gosched()
	}
	return s.Commit()
}

func (s shadow) written(topic string) (pairs []string) {
	for _, r := range s.Written(topic) {
		if r.Value == nil {
			pairs = append(pairs, "-"+string(r.Key))
		} else {
			pairs = append(pairs, string(r.Key)+"="+string(r.Value))
		}
	}
	return pairs
}

func sorted(pairs []string) []string { return slices.Sorted(slices.Values(pairs)) }

func TestRowsReachOutputsAndNoStepThatHasCountedThem(t *testing.T) {
	b := streams.NewBuilder()
	rows := b.Table("rows", text("in"))
	rows.MapValues(strings.ToUpper).ToStream().To(text("upper"))
	rows.ToStream().SelectKey(func(_, v string) string { return v }).Repartition("by-value").To(text("by-value"))
	shared := rows.ToStream().Repartition("shared")
	shared.To(text("beside-a-count"))
	shared.GroupByKey().Reduce("behind", func(a, b string) string { return a + b }).ToStream().To(text("behind"))
	rows.ToStream().GroupByKey().Reduce("joined", func(a, b string) string { return a + b }).ToStream().To(text("joined"))
	var seen []string
	rows.ToStream().ForEach(func(k, _ string) { seen = append(seen, k) })
	s := start(t, b, request{})
	s.queue("b=x", "a=y", "b=z")
	must(t, s.Unmute())
	wantEqual(t, s.written("upper"), []string{"a=Y", "b=Z"})
	wantEqual(t, s.written("by-value"), []string{"y=y", "z=z"})
	wantEqual(t, seen, []string{"a", "b"})

	s.queue("a=w")
	must(t, s.Commit())
	must(t, s.Restart())
	wantEqual(t, s.written("upper"), []string{"a=Y", "b=Z", "a=W"})
	wantEqual(t, s.written("beside-a-count"), []string{"a=w"})
	wantEqual(t, s.written("behind"), []string{"a=yw"})
	wantEqual(t, s.written("joined"), []string{"a=yw"})
}

func TestOneOutputCanBeFilledAlone(t *testing.T) {
	b := streams.NewBuilder()
	rows := b.Table("rows", text("in")).ToStream()
	rows.To(text("old"))
	rows.To(text("new"))
	s := start(t, b, request{output: "new"})
	s.queue("a=1")
	must(t, s.Unmute())
	s.queue("b=2")
	must(t, s.Commit())
	wantEqual(t, s.written("old"), []string{"b=2"})
	wantEqual(t, s.written("new"), []string{"a=1", "b=2"})
}

func TestACorrectionDeletesWhatOnlyTheOldTableHasAndWhatAFilterNowHides(t *testing.T) {
	b := streams.NewBuilder()
	b.Stream(text("in")).Repartition("spread", streams.Partitions(5)).ToTable("rows").
		Filter(func(_, v string) bool { return v != "hidden" }).ToStream().To(text("out"))
	s := start(t, b, request{partitions: 2, old: []string{"a", "b", "c", "gone", "x", "y", "x", "-gone", "-z", "z"}})
	s.queue("a=1", "b=hidden", "c=3", "d=4")
	must(t, s.Unmute())
	must(t, s.finish(7))
	wantEqual(t, sorted(s.written("out")), []string{"-b", "-x", "-y", "-z", "a=1", "c=3", "d=4"})
}

func TestAWriteOutGoesOnAfterEachKillWithNothingTwiceAndInputLast(t *testing.T) {
	const rows, stale = 25_000, 15_000
	errKilled := errors.New("killed")
	// Each comes after some batches have been committed.
	killAt := map[string]bool{"stale-12000": true, "row-07000": true, "row-24999": true}
	b := streams.NewBuilder()
	b.Table("rows", text("in")).ToStream().FilterRecords(func(ctx context.Context, r streams.Record[string, string]) (bool, error) {
		if key, _, _ := strings.Cut(r.Key, "."); !streams.Muted(ctx) && killAt[key] {
			delete(killAt, key)
			return false, errKilled
		}
		return true, nil
	}).To(text("out"))
	var old, pairs, want []string
	padding := strings.Repeat(".", 700) // So the stale keys take several pages.
	for i := range stale {
		old = append(old, fmt.Sprintf("stale-%05d", i)+padding)
		want = append(want, "-"+old[i])
	}
	for i := range rows {
		pairs = append(pairs, fmt.Sprintf("row-%05d=%d", i, i))
	}
	s := start(t, b, request{old: old})
	s.queue(pairs...)
	err := s.Unmute()
	s.queue("row-00000=later", "a=first in order")
	kills := 0
	for err != nil || s.Totals().WrittenOut["rows"] < rows+stale {
		if errors.Is(err, errKilled) {
			kills++
			err = s.Restart()
			continue
		}
		must(t, err)
		err = s.finish(rows + stale)
	}
	must(t, s.Commit())
	wantEqual(t, kills, 3)
	wantEqual(t, s.written("out"), slices.Concat(want, pairs, []string{"row-00000=later", "a=first in order"}))
}

func TestARowThatFailsMeetsThePolicyAlone(t *testing.T) {
	b := streams.NewBuilder(streams.OnProcessError(streams.DeadLetter("dead")))
	b.Table("rows", text("in")).ToStream().TryMapValues(func(ctx context.Context, _, v string) (string, error) {
		if v == "bad" && !streams.Muted(ctx) {
			return "", errors.New("bad row")
		}
		return v, nil
	}).To(text("out"))
	s := start(t, b, request{})
	s.queue("a=1", "b=bad", "c=3")
	must(t, s.Unmute())
	wantEqual(t, s.written("out"), []string{"a=1", "c=3"})
	wantEqual(t, s.written("dead"), []string{"b=bad"})
}
