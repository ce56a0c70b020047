package compat

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
)

// names is the topic of the global table.
const names = ".names"

// wide has several partitions, and each format that narrow lacks. The key g is in
// partition 0 of its events, a and c in 1, and b, d and e in 2. The letters L and D
// are the sides of the joins, and go to different partitions when regrouped.
var wide = &application{
	closes:    5,
	corrected: []string{"result\t1704067217000\t\"by-letter L 16000..24000\"\t\"1\"\t1"},
	build:     buildWide,
	sizes:     map[string]int32{events: 3, names: 2, results: 2, tables: 1},
	inputs:    []string{events},
	saved:     true,
	processed: []input{
		{names, 1, "a", "Ann"}, {names, 1, "g", "Gil"}, {names, 1, "d", "Dov"}, {names, 1, "e", "Eve"}, {names, 2, "g", "Gus"},
		{events, 1, "a", "L1"}, {events, 2, "g", "D2"}, {events, 3, "e", "L3"}, {events, 4, "a", "D4"},
		{events, 9, "b", "D5"}, {events, 10, "d", "D6"}, {events, 11, "e", "L7"},
	},
	underWay: []input{
		{events, 12, "a", "L8"}, {events, 12, "g", "L9"}, {events, 13, "d", "L10"}, {events, 13, "c", "D11"}, {events, 14, "b", "D12"},
	},
	// The first record has no window only by the stored clocks. The last three close the rest.
	rest: []input{
		{names, 3, "late", "Lee"},
		{events, 1, "late", "X13"}, {events, 15, "a", "D14"}, {events, 15, "g", "D15"}, {events, 15, "e", "D16"}, {events, 17, "c", "L17"},
		{events, 60, "a", "Z18"}, {events, 60, "g", "Z19"}, {events, 60, "e", "Z20"},
	},
}

// century keeps all that follows the wall clock from coming due, until a test moves the clock.
const century = 100 * 365 * 24 * time.Hour

// retiredStore is in the first deploy only.
const retiredStore = "retired"

type total struct{ Records, Bytes int }

func buildWide(t *testing.T, app string, stalled stall) *streams.Topology {
	t.Helper()
	var keys serde.Serde[string] = stallingKeys{serde.String(), stalled.internalTopics}
	topic := func(name string) streams.Topic[string, string] {
		return streams.NewTopic(app+name, keys, serde.String())
	}
	b := streams.NewBuilder()
	b.Use(keys)
	b.Use(serde.JSON[total]())
	all := b.Stream(topic(events), streams.StartAtLatest())
	toResults, toTables := output(topic(results)), output(topic(tables))

	toResults("named", all.JoinGlobal(b.GlobalTable("names", topic(names)), func(key, _ string) (string, bool) {
		return key, true
	}, concat))
	left, right, within := only(all, "L"), only(all, "D"), streams.JoinWithin(5*time.Second)
	toResults("inner", left.Join("inner", right, within, concat))
	toResults("left", left.LeftJoin("left", right, within, func(l string, r streams.Optional[string]) string {
		return concat(l, r.Or("none"))
	}))
	toResults("own", ownStores(b, all))

	latest := all.ToTable("latest", streams.TTL(century, streams.WallClock), streams.EmitEveryUpdate())
	toResults("latest", latest.ToStream())
	perLetter := latest.GroupBy(func(_, value string) (string, string) { return value[:1], value }).
		Count("per-letter", streams.InMemory(), streams.Partitions(2))
	toTables("per-letter", perLetter.ToStream().MapValues(decimal))
	regroupings(all, toResults, toTables)
	if stalled.firstDeploy {
		all.GroupByKey().Count(retiredStore)
	}
	topology, err := b.Build()
	apptest.Must(t, err)
	return topology
}

// regroupings uses only sums, since the order of records from several writers varies.
// Stores in memory keep the recording small.
func regroupings(all text, toResults, toTables sink) {
	byLetter := all.Filter(func(key, _ string) bool { return key != "late" }).GroupBy(func(_, value string) string { return value[:1] })
	two := streams.Partitions(2)
	toTables("counts", byLetter.Count("counts", streams.Combine(), streams.InMemory(), two).ToStream().MapValues(decimal))
	totals := byLetter.Aggregate("totals", func() total { return total{} },
		func(_, value string, sum total) total { return total{sum.Records + 1, sum.Bytes + len(value)} },
		streams.CombineWith(func(a, b total) total { return total{a.Records + b.Records, a.Bytes + b.Bytes} }), streams.InMemory(), two)
	toTables("totals", totals.ToStream().MapValues(func(sum total) string { return fmt.Sprint(sum) }))
	closed := byLetter.WindowedBy(streams.TumblingWindows(8*time.Second)).Count("by-letter", streams.FinalResults(), two)
	toResults("by-letter", withoutHeaders(closed.Map(func(w streams.Windowed[string], count int64) (string, string) {
		return windowed(w, decimal(count))
	})))
}

// unloggedKey starts the key of each result that comes from a store with no changelog.
const unloggedKey = "unlogged "

// ownStores reports, for each record, what a processor's stores held for its key.
func ownStores(b *streams.Builder, all text) text {
	windows := b.WindowStore[string, string]("windows", time.Second, 12*time.Second)
	sessions := b.SessionStore[string, string]("spans", 12*time.Second)
	unlogged := b.KeyValueStore[string, string]("unlogged", streams.NoChangelog())
	deadlines := b.TimerStore[string]("deadlines", streams.WallClock)
	return all.Process("own", func(p *streams.ProcessorContext[string, string]) (streams.Processor[string, string], error) {
		say := func(key string, value ...any) error {
			return p.Forward(streams.Record[string, string]{Key: key, Value: fmt.Sprint(value...)})
		}
		p.PunctuateFrom(origin.Add(3*time.Second), 20*time.Second, streams.EventTime, func(context.Context, time.Time) error {
			return say("event-time punctuation", p.Partition())
		})
		p.Punctuate(century, streams.WallClock, func(context.Context, time.Time) error {
			return say("wall-clock punctuation", p.Partition())
		})
		timers := p.Timers(deadlines, func(_ context.Context, key string, at time.Time) error {
			return say("rang "+key, secondsPastCentury(at))
		})
		return func(_ context.Context, r streams.Record[string, string]) error {
			due, set, timerErr := timers.Get(r.Key)
			if set {
				timerErr = say("timer "+r.Key, secondsPastCentury(due))
			}
			history, _, getErr := p.KeyValue(unlogged).Get(r.Key)
			if err := errors.Join(timerErr, getErr, timers.Set(r.Key, r.Time.Add(century)),
				p.KeyValue(unlogged).Put(r.Key, history+r.Value), say(unloggedKey+r.Key, history+r.Value),
				p.Window(windows).Put(r.Key, r.Time, r.Value), p.Session(sessions).
					Put(r.Key, r.Time.Add(-time.Second), r.Time, r.Value)); err != nil {
				return err
			}
			inWindows, windowErr := values(p.Window(windows).Fetch(r.Key, origin, r.Time, state.Ascending))
			inSessions, sessionErr := values(p.Session(sessions).Fetch(r.Key, origin, r.Time, state.Ascending))
			return errors.Join(windowErr, sessionErr, say("stored "+r.Key, inWindows, inSessions))
		}, nil
	}, streams.Stores(windows, sessions, unlogged, deadlines))
}

func secondsPastCentury(at time.Time) float64 { return at.Sub(origin.Add(century)).Seconds() }

func values(entries iter.Seq2[state.Entry[streams.Windowed[string], string], error]) (all []string, err error) {
	for entry, err := range entries {
		if err != nil {
			return nil, err
		}
		all = append(all, entry.Value)
	}
	return all, nil
}
