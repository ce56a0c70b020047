package compat

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// The application's own topics, after its id. Results are compared record by record,
// and tables by each key's last value, as their updates depend on when commits fall.
const (
	events  = ".events"
	rows    = ".rows"
	results = ".results"
	tables  = ".tables"
	dead    = ".dead"
)

type text = streams.Stream[string, string]

// A stall leaves work undone, or a store to retire, for a recording to catch.
type stall struct{ calls, internalTopics, firstDeploy bool }

// stallingKeys is the string serde, but can keep a task from reading its internal topics.
type stallingKeys struct {
	serde.Serde[string]
	stalled bool
}

func (s stallingKeys) Decode(c serde.Context, data []byte) (string, error) {
	if s.stalled && c.Internal && !strings.HasSuffix(c.Topic, "-changelog") {
		return "", serde.Retryable(errors.New("stalled"))
	}
	return s.Serde.Decode(c, data)
}

func buildNarrow(t *testing.T, app string, stalled stall) *streams.Topology {
	t.Helper()
	var keys serde.Serde[string] = stallingKeys{serde.String(), stalled.internalTopics}
	topic := func(name string) streams.Topic[string, string] {
		return streams.NewTopic(app+name, keys, serde.String())
	}
	b := streams.NewBuilder(streams.OnProcessError(streams.DeadLetter(app + dead)))
	b.Use(keys)
	all := b.Stream(topic(events))
	toResults, toTables := output(topic(results)), output(topic(tables))
	aggregates(all, toResults)
	joins(all, toResults)
	processors(b, all, stalled, toResults)
	repartitions(all, b.Stream(topic(rows)), toResults, toTables)
	topology, err := b.Build()
	apptest.Must(t, err)
	return topology
}

// A sink writes a step's output, with the step's name before each key.
type sink func(step string, s text)

func output(topic streams.Topic[string, string]) sink {
	return func(step string, s text) {
		s.MapRecords(func(_ context.Context, r streams.Record[string, string]) (streams.Record[string, string], error) {
			r.Key = step + " " + r.Key
			return r, nil
		}).To(topic)
	}
}

func concat(a, b string) string { return a + "+" + b }

func decimal(n int64) string { return fmt.Sprint(n) }

func windowed(w streams.Windowed[string], value string) (string, string) {
	return fmt.Sprintf("%s %d..%d", w.Key, w.Start.Sub(origin).Milliseconds(), w.End.Sub(origin).Milliseconds()), value
}

// only picks the records whose values begin with a letter.
func only(s text, letter string) text {
	return s.Filter(func(_, value string) bool { return strings.HasPrefix(value, letter) })
}

func aggregates(all text, to sink) {
	each, final := streams.EmitEveryUpdate(), streams.FinalResults()
	byKey := all.GroupByKey()
	history := byKey.Reduce("history", concat, each)
	to("history", history.ToStream())
	to("suppressed", history.Suppress("suppressed", 8*time.Second).ToStream())
	to("recent", byKey.Reduce("recent", concat, each, streams.TTL(8*time.Second, streams.EventTime)).ToStream())
	to("tumbling", byKey.WindowedBy(streams.TumblingWindows(8*time.Second)).Reduce("tumbling", concat, final).Map(windowed))
	to("sliding", byKey.WindowedBy(streams.SlidingWindows(6*time.Second)).Reduce("sliding", concat, final).Map(windowed))
	to("sessions", byKey.SessionedBy(streams.SessionWindows(5*time.Second)).Reduce("sessions", concat, final).Map(windowed))
}

func joins(all text, to sink) {
	left, right := only(all, "L"), only(all, "R")
	to("paired", left.OuterJoin("paired", right, streams.JoinWithin(5*time.Second), func(l, r streams.Optional[string]) string {
		return concat(l.Or("none"), r.Or("none"))
	}))
	versions := right.ToTable("versions", streams.Versioned(20*time.Second))
	to("as-of", left.JoinTable("as-of", versions, concat, streams.JoinGrace(7*time.Second)))
}

func processors(b *streams.Builder, all text, stalled stall, to sink) {
	timers := b.TimerStore[string]("alarms", streams.EventTime)
	to("alarm", all.ProcessValues("alarm", func(p *streams.ProcessorContext[string, string]) (streams.Processor[string, string], error) {
		alarms := p.Timers(timers, func(_ context.Context, key string, _ time.Time) error {
			return p.Forward(streams.Record[string, string]{Key: key, Value: "rang"})
		})
		return func(_ context.Context, r streams.Record[string, string]) error {
			return alarms.Set(r.Key, r.Time.Add(6*time.Second))
		}, nil
	}, streams.Stores(timers)))
	to("unique", all.Deduplicate("unique", 10*time.Second, func(_, value string) string { return value }).Unique)
	to("called", only(all, "C").MapValuesAsync("calls", func(ctx context.Context, _, value string) (string, error) {
		if stalled.calls {
			<-ctx.Done()
		}
		return value, ctx.Err()
	}, streams.CallTimeout(time.Hour)))
	to("checked", only(all, "X").TryMapValues(func(context.Context, string, string) (string, error) {
		return "", errors.New("a bad record")
	}))
}

// withoutHeaders is for final results, whose headers depend on whether a record or a watermark closed the window.
func withoutHeaders(s text) text {
	return s.MapRecords(func(_ context.Context, r streams.Record[string, string]) (streams.Record[string, string], error) {
		r.Headers = nil
		return r, nil
	})
}

func repartitions(all, changes text, toResults, toTables sink) {
	// Whether a record is late behind a repartition depends on timing, so none goes there.
	byLetter := all.Filter(func(key, _ string) bool { return key != "late" }).GroupBy(func(_, value string) string { return value[:1] })
	closed := byLetter.WindowedBy(streams.TumblingWindows(8*time.Second)).Reduce("by-letter", concat, streams.FinalResults()).Map(windowed)
	toResults("by-letter", withoutHeaders(closed))
	counts := all.GroupBy(func(_, value string) string { return value[:1] }).Count("counts")
	toTables("counts", counts.ToStream().MapValues(decimal))

	// An order's value is its customer's key.
	orders, customers := only(changes, "c").ToTable("orders"), only(changes, "N").ToTable("customers")
	toTables("view", orders.JoinForeign("view", customers, func(_, customer string) (string, bool) { return customer, true }, concat).
		ToStream())
	perCustomer := orders.GroupBy(func(_, customer string) (string, string) { return customer, "*" }).Reduce("per-customer",
		func(stars, star string) string { return stars + star },
		strings.TrimSuffix)
	toTables("per-customer", perCustomer.ToStream())
}
