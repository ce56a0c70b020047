package cached

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
)

type (
	stream = streams.Stream[string, string]
	record = streams.Record[string, string]
)

func topic(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

// A result's key starts with one of these. Of a table's updates only the last counts.
const (
	tableMark  = "table "
	streamMark = "stream "
)

// sum stands for a text in a result, and keeps results short.
func sum(text string) string { return fmt.Sprint(crc32.ChecksumIEEE([]byte(text))) }

// chance is true of about one value in n.
func chance(value string, n uint32) bool { return crc32.ChecksumIEEE([]byte(value))>>8%n == 0 }

// wiring is what the steps of one topology share.
type wiring struct {
	b           *streams.Builder
	in          stream
	out         streams.Topic[string, string]
	size, grace time.Duration
}

func (w wiring) show[K, V any](label string, results streams.Stream[K, V]) {
	results.MapRecords(func(_ context.Context, r streams.Record[K, V]) (record, error) {
		return record{Key: fmt.Sprint(label, " ", r.Key), Value: sum(fmt.Sprint(r.Value)), NullValue: r.NullValue}, nil
	}).To(w.out)
}

// side is about half of the input.
func (w wiring) side(left bool) stream {
	return w.in.Filter(func(_, value string) bool { return chance(value, 2) == left })
}

// windowed adds an aggregate as a table and with final results.
func windowed[V any](w wiring, name string, aggregate func(string, ...streams.StepOption) streams.WindowedTable[string, V]) {
	w.show(tableMark+name, streams.AsTable(aggregate(name)).ToStream())
	w.show(streamMark+name, streams.AsTable(aggregate(name+"-final", streams.FinalResults())).ToStream())
}

// keepLatest changes its list in place, so a missing copy shows as a wrong result. A few values delete the row.
func keepLatest(_ context.Context, _, value string, list []string) ([]string, error) {
	if chance(value, 97) {
		return nil, streams.ErrTombstone
	}
	if len(list) < 3 {
		return append(list, value), nil
	}
	list[0], list[1], list[2] = sum(list[0]+list[1]), list[2], value
	return list, nil
}

func emptyList() []string { return nil }

func withLists(options []streams.StepOption) []streams.StepOption {
	return append(slices.Clip(options), streams.ValueSerde(serde.JSON[[]string]()))
}

func (w wiring) lists(name string, windows streams.Windows) {
	windowed(w, name, func(name string, options ...streams.StepOption) streams.WindowedTable[string, []string] {
		return w.in.GroupByKey().WindowedBy(windows.WithGrace(w.grace)).TryAggregate(name, emptyList, keepLatest, withLists(options)...)
	})
}

// steps has each kind of state, by name.
var steps = map[string]func(wiring){
	"tumbling": func(w wiring) { w.lists("tumbling", streams.TumblingWindows(w.size)) },
	"hopping": func(w wiring) {
		w.lists("hopping", streams.HoppingWindows(w.size, w.size/2).WithOffset(time.Millisecond))
	},
	"sliding": func(w wiring) { w.lists("sliding", streams.SlidingWindows(w.size/4)) },
	"counts": func(w wiring) {
		windowed(w, "counts", w.in.GroupByKey().WindowedBy(streams.SlidingWindows(w.size/2).WithGrace(w.grace)).Count)
	},
	"sessions": func(w wiring) {
		merge := func(_ context.Context, _ string, list, other []string) ([]string, error) {
			if len(list) > 0 {
				other[0] = sum(fmt.Sprint(list, other[0]))
			}
			return other, nil
		}
		sessions := w.in.GroupByKey().SessionedBy(streams.SessionWindows(w.size / 10).WithGrace(w.grace))
		windowed(w, "sessions", func(name string, options ...streams.StepOption) streams.WindowedTable[string, []string] {
			return sessions.TryAggregate(name, emptyList, keepLatest, merge, withLists(options)...)
		})
	},
	"join": func(w wiring) {
		w.show(streamMark+"join", w.side(true).OuterJoin("join", w.side(false), streams.JoinWithin(w.size/10).WithGrace(w.grace),
			func(l, r streams.Optional[string]) string { return l.Value + "+" + r.Value }))
	},
	"sort": func(w wiring) { w.show(streamMark+"sort", w.in.InOrder("sort", w.grace).Records) },
	"table": func(w wiring) {
		w.show(tableMark+"table", w.in.GroupByKey().TryAggregate("table", emptyList, keepLatest, withLists(nil)...).ToStream())
	},
	"distinct": func(w wiring) {
		grouped := w.in.GroupByKey().WindowedBy(streams.TumblingWindows(w.size).WithGrace(w.grace))
		windowed(w, "distinct", func(name string, options ...streams.StepOption) streams.WindowedTable[string, int64] {
			return grouped.CountDistinct(name, func(_, value string) string { return sum(value)[:1] }, options...)
		})
	},
	"dedup": func(w wiring) {
		w.show(streamMark+"dedup", w.in.Deduplicate("dedup", w.size, func(_, value string) string { return sum(value)[:1] }).Unique)
	},
	"stores": wiring.stores,
}

// firstRows describes the first few rows of a scan.
func firstRows[K any](rows iter.Seq2[state.Entry[K, string], error]) (text string, err error) {
	count := 0
	for row, err := range rows {
		if err != nil {
			return "", err
		}
		text += fmt.Sprint(row.Key, row.Value)
		count++
		if count == 3 {
			break
		}
	}
	return text, nil
}

// stores adds a processor that writes, deletes and scans rows, and forwards all that it reads.
func (w wiring) stores() {
	rowStore := w.b.KeyValueStore[string, string]("rows")
	versionStore := w.b.VersionedStore[string, string]("versions", w.size+w.grace)
	timerStore := w.b.TimerStore[string]("timers", streams.EventTime)
	start := func(p *streams.ProcessorContext[string, string]) (streams.Processor[string, string], error) {
		rows, versions := p.KeyValue(rowStore), p.Versioned(versionStore)
		timers := p.Timers(timerStore, func(_ context.Context, key string, at time.Time) error {
			value, _, err := rows.Get(key)
			return errors.Join(err, rows.Delete(key), p.Forward(record{Key: key, Value: value, Time: at}))
		})
		return func(_ context.Context, r record) error {
			version, _, readErr := versions.GetAsOf(r.Key, r.Time)
			old, _, getErr := rows.Get(r.Key)
			var scanned string
			var err error
			switch {
			case chance(r.Value, 11):
				scanned, err = firstRows(rows.Range(r.Key, "z", state.Ascending))
			case chance(r.Value, 13):
				scanned, err = firstRows(rows.Range("", r.Key, state.Descending))
			case chance(r.Value, 7):
				err = errors.Join(rows.Delete(r.Key), timers.Cancel(r.Key))
			case chance(r.Value, 3) && !r.Time.Before(p.StreamTime().Add(-w.grace)):
				err = versions.Put(r.Key, r.Value, r.Time)
			default:
				err = errors.Join(rows.Put(r.Key, r.Value), timers.Set(r.Key, r.Time.Add(w.size)))
			}
			r.Value = version.Value + old + scanned
			return errors.Join(readErr, getErr, err, p.Forward(r))
		}, nil
	}
	w.show(streamMark+"stores", w.in.Process("stores", start, streams.Stores(rowStore, versionStore, timerStore)))
}

// badMark starts the value of a record that fails after every step has taken it.
const badMark = "bad"

func refuseBad(_ context.Context, r record) error {
	if strings.HasPrefix(r.Value, badMark) {
		return errors.New("a bad record")
	}
	return nil
}
