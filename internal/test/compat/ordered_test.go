package compat

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/sketch"
)

// ordered has the steps that came after the first release, on one partition. Among an event's letters,
// F begins a pattern and S ends it, and W waits for its key's row.
var ordered = &application{
	build:  buildOrdered,
	sizes:  map[string]int32{events: 1, rows: 1, results: 1, tables: 1},
	inputs: []string{events, rows},
	saved:  true,
	closes: 19, // Seven sessions, eight windows and four regrouped ones.
	processed: []input{
		{events, 1, "a", "F1"}, {events, 2, "a", "F2"}, {events, 3, "b", "F3"}, {rows, 5, "a", "Ann"},
		{events, 9, "a", "F4"}, {events, 10, "w", "W5"}, {events, 11, "b", "S6"},
	},
	// The two G records go in one partial result, and only its header has their session's start.
	underWay: []input{{events, 13, "v", "W7"}, {events, 14, "a", "F8"}, {events, 16, "b", "G9"}, {events, 17, "a", "G10"}},
	// The first record is late only by the stored clock. The second ties with a held one, and follows it only by the stored sequence.
	rest: []input{
		{events, 2, "late", "X11"}, {events, 17, "a", "S12"}, {events, 18, "b", "F13"}, {rows, 20, "w", "Wil"},
		{events, 31, "a", "F14"}, {events, 60, "a", "W15"}, {events, 61, "z", "Z16"},
	},
}

func buildOrdered(t *testing.T, app string, stalled stall) *streams.Topology {
	t.Helper()
	var keys serde.Serde[string] = stallingKeys{serde.String(), stalled.internalTopics}
	topic := func(name string) streams.Topic[string, string] {
		return streams.NewTopic(app+name, keys, serde.String())
	}
	b := streams.NewBuilder()
	b.Use(keys)
	b.Use(sketch.DistinctSerde())
	all := b.Stream(topic(events))
	toResults, toTables := output(topic(results)), output(topic(tables))
	sequences(all, toResults)
	inTime := all.Filter(func(key, _ string) bool { return key != "late" })
	rankings(inTime, toTables)
	laterWindows(inTime, toResults, toTables)
	known := b.Table("known", topic(rows), streams.Versioned(time.Hour))
	toResults("waited", only(all, "W").LeftJoinTable("waited", known, func(event string, name streams.Optional[string]) string {
		return concat(event, name.Or("none"))
	}, streams.JoinWait(20*time.Second)))
	topology, err := b.Build()
	apptest.Must(t, err)
	return topology
}

func sequences(all text, to sink) {
	sorted := all.InOrder("sorted", 4*time.Second)
	to("sorted", sorted.Records)
	to("too-late", sorted.Late)
	to("rolling", sorted.Rolling(streams.LastRecords(3).Within(20*time.Second)).Reduce("rolling", concat))
	is := func(letter string) func(string) bool {
		return func(value string) bool { return strings.HasPrefix(value, letter) }
	}
	found := streams.FindPattern(sorted, "pattern",
		streams.NewPattern("first", is("F")).Eventually("last", is("S")).Within(25*time.Second).Overlapping())
	spell := func(m streams.Match[string]) string { return fmt.Sprint(m.Values("first"), m.Values("last")) }
	to("matched", found.Complete.MapValues(spell))
	to("timed-out", withoutHeaders(found.TimedOut.MapValues(spell)))
}

func rankings(all text, to sink) {
	byKey, itself := all.GroupByKey(), func(value string) string { return value }
	to("top", byKey.TopN("top", 2, itself).ToStream().MapValues(func(top []string) string { return fmt.Sprint(top) }))
	to("leaders", all.ToTable("latest").TopN("leaders", 2, func(string, string) string { return "all" }, itself).
		ToStream().MapValues(func(top []streams.Pair[string, string]) string { return fmt.Sprint(top) }))
	to("letters", byKey.CountDistinct("letters", letterOf).ToStream().MapValues(decimal))
	to("sketched", byKey.Aggregate("sketched", sketch.NewDistinct, func(key, value string, seen sketch.Distinct) sketch.Distinct {
		return seen.Add(letterOf(key, value))
	}).ToStream().MapValues(func(seen sketch.Distinct) string { return decimal(seen.Count()) }))
}

func letterOf(_, value string) string { return value[:1] }

// laterWindows starts the key of each final result behind a repartition topic with "by-letter", for [application.finish] to count.
func laterWindows(all text, toResults, toTables sink) {
	counts := func(table streams.WindowedTable[string, int64]) text {
		return withoutHeaders(table.Map(func(w streams.Windowed[string], count int64) (string, string) {
			return windowed(w, decimal(count))
		}))
	}
	final, kept, eights := streams.FinalResults(), streams.WindowRetention(time.Hour), streams.TumblingWindows(8*time.Second)
	byKey, byLetter := all.GroupByKey(), all.GroupBy(letterOf)

	// A day ends 30 seconds into the input.
	days := streams.CalendarWindows(streams.Days, time.FixedZone("East", 3600)).WithOffset(time.Hour + 30*time.Second)
	toResults("days", counts(byKey.WindowedBy(days).Count("days", final)))
	// No run crosses the end of this window, and the keys leave its bounds out.
	toTables("by-wall-clock", byKey.WindowedBy(streams.TumblingWindows(2*century).ByWallClock()).Count("by-wall-clock").
		Map(func(w streams.Windowed[string], count int64) (string, string) { return w.Key, decimal(count) }))

	toResults("by-letter sessions", counts(byLetter.SessionedBy(streams.SessionWindows(5*time.Second)).
		Count("combined-sessions", streams.Combine(), final, kept)))
	toResults("by-letter panes", counts(byLetter.WindowedBy(eights).Count("combined-windows", streams.Combine(), final)))

	together := func(_ streams.Windowed[string], count int64) (string, int64) { return "all", count }
	add, subtract := func(a, b int64) int64 { return a + b }, func(a, b int64) int64 { return a - b }
	toResults("by-letter regrouped",
		counts(byKey.WindowedBy(eights).Count("closed", final, kept).GroupBy(together).Reduce("regrouped-finals", add, nil)))
	toTables("regrouped", counts(byKey.WindowedBy(eights.WithOffset(time.Second)).Count("open").
		GroupBy(together).Reduce("regrouped-updates", add, subtract)))

	shifted := all.MapRecordValues(func(_ context.Context, r streams.Record[string, string]) (streams.Record[string, string], error) {
		r.Time = r.Time.Add(time.Second)
		return r, nil
	})
	toTables("shifted", counts(shifted.GroupBy(letterOf).WindowedBy(eights).Count("shifted")))
}

// Where commits fall decides whether records are combined, so a recording might lack what it is for.
func TestRecordedPartialResultsWaitWithTheirHeaders(t *testing.T) {
	eachRecording(t, "*-ordered", func(t *testing.T, r recording) {
		partials := readLogs(t, r.dir)[record.TopicPartition{Topic: recordedApp + "-combined-sessions-combined-repartition"}]
		waiting := partials.records[partials.below(partials.committed):]
		apptest.Equal(t, recordText(waiting[len(waiting)-1]), strings.Join([]string{
			"1704067217000", `"G"`, `"\x00\x00\x00\x00\x00\x00\x00\x02"`, `"h"`, `"G10"`,
			`"__millrace.records"`, `"2"`, `"__millrace.span"`, `"1000"`,
		}, "\t"))
	})
}

// A number under a new name would start afresh, and the results do not show that for every one of them.
func TestRecordedNumbersKeepTheirNames(t *testing.T) {
	eachRecording(t, "*-ordered", func(t *testing.T, r recording) {
		recorded := map[string]bool{}
		for _, partition := range readLogs(t, r.dir) {
			addNames(recorded, partition.metadata)
		}
		for _, name := range []string{"sorted:sequence", "sorted:closed", "sorted:released", "rolling:index", "pattern:index"} {
			apptest.Equal(t, recorded[name], true)
		}

		s, written := r.emptySite(t), map[string]bool{}
		send(t, s.Brokers, s.ID, slices.Concat(r.processed, r.underWay))
		in := r.start(s, stall{})
		r.drain(s, in)
		in.Stop()
		offsets, err := s.Admin.FetchOffsets(t.Context(), s.ID)
		apptest.Must(t, err, offsets.Error())
		offsets.Each(func(offset kadm.OffsetResponse) { addNames(written, offset.Metadata) })
		maps.DeleteFunc(recorded, func(name string, _ bool) bool { return written[name] })
		apptest.Equal(t, recorded, nil)
	})
}

// addNames leaves out the entries that are named for a changelog's topic id.
func addNames(names map[string]bool, metadata string) {
	_, numbers := offsetmeta.Decode(metadata)
	for name := range numbers.Entries() {
		if !strings.HasPrefix(name, "@") {
			names[name] = true
		}
	}
}
