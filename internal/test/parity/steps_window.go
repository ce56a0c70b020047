package parity

import (
	"context"
	"fmt"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

type (
	windowedKey   = streams.Windowed[string]
	windowedTable = streams.WindowedTable[string, string]
	countTable    = streams.WindowedTable[string, int64]
	cogroup       = streams.Cogroup[string, string]
)

func (p *program) windowStep(step string) bool {
	switch step {
	case "cogroup":
		second := p.pop[grouped]()
		p.push(p.pop[grouped]().Cogroup("first", add).With("second", second, func(_, v, acc string) string { return acc + "*" + v }))
	case "tumbling":
		p.windowBy(streams.TumblingWindows(p.span(0)))
	case "hopping":
		p.windowBy(streams.HoppingWindows(p.span(0), p.span(2)))
	case "sliding":
		p.windowBy(streams.SlidingWindows(p.span(0)))
	case "sessions":
		sessions := streams.SessionWindows(p.span(0)).WithGrace(p.span(1))
		if _, ok := p.top().(cogroup); ok {
			p.push(p.pop[cogroup]().SessionedBy(sessions))
		} else {
			p.push(p.pop[grouped]().SessionedBy(sessions))
		}
	case "javaRetains":
		// Java's stores keep their rows for a millisecond more than the argument.
	case "count", "reduce", "aggregate", "aggregateOrNull":
		p.push(p.aggregateWindows(step))
	case "suppress":
		p.suppress()
	case "toWindows":
		// The bytes hold no size, so any will do for writing.
		p.writeWindows(streams.WindowedSerde(serde.String(), streams.TumblingWindows(time.Millisecond)))
	case "toSessions":
		p.writeWindows(streams.SessionSerde(serde.String()))
	case "mapWindows":
		if counts, ok := p.top().(countTable); ok {
			p.stack[len(p.stack)-1] = counts.Map(labelWindow)
		} else {
			p.push(p.pop[windowedTable]().Map(labelWindow))
		}
	default:
		return false
	}
	return true
}

func labelWindow[V any](w windowedKey, value V) (string, string) {
	return windowText(w), fmt.Sprint(value)
}

func (p *program) windowBy(windows streams.Windows) {
	windows = windows.WithGrace(p.span(1))
	if _, ok := p.top().(cogroup); ok {
		p.push(p.pop[cogroup]().WindowedBy(windows))
	} else {
		p.push(p.pop[grouped]().WindowedBy(windows))
	}
}

func merge(_, acc, other string) string { return acc + "(" + other + ")" }

// aggregateWindows gives final results if the step has an argument, which says
// how Java gets them.
func (p *program) aggregateWindows(step string) any {
	name := p.store()
	var options []streams.StepOption
	if len(p.args) > 0 {
		options = append(options, streams.FinalResults())
	}
	switch in := p.pop[any]().(type) {
	case cogroup:
		return in.Aggregate(name, initial)
	case streams.WindowedCogroup[string, string]:
		return in.Aggregate(name, initial, options...)
	case streams.SessionCogroup[string, string]:
		return in.Aggregate(name, initial, merge, options...)
	case streams.WindowedStream[string, string]:
		switch step {
		case "count":
			return in.Count(name, options...)
		case "reduce":
			return in.Reduce(name, reduce, options...)
		case "aggregate":
			return in.Aggregate(name, initial, add, options...)
		}
		return in.TryAggregate(name, initial, addOrNull, options...)
	case streams.SessionStream[string, string]:
		switch step {
		case "count":
			return in.Count(name, options...)
		case "reduce":
			return in.Reduce(name, reduce, options...)
		case "aggregate":
			return in.Aggregate(name, initial, add, merge, options...)
		}
		tryMerge := func(_ context.Context, key, acc, other string) (string, error) { return merge(key, acc, other), nil }
		return in.TryAggregate(name, initial, addOrNull, tryMerge, options...)
	}
	panic("step " + step + " needs a grouped stream")
}

func (p *program) suppress() {
	var options []streams.StepOption
	if len(p.args) > 1 {
		options = append(options, streams.MaxHeld(p.number(1)))
	}
	if _, ok := p.top().(windowedTable); ok {
		p.push(p.pop[windowedTable]().Suppress(p.name, p.span(0), options...))
	} else {
		p.push(p.table().Suppress(p.name, p.span(0), options...))
	}
}

func (p *program) writeWindows(keys serde.Serde[windowedKey]) {
	topic := streams.NewTopic(p.output(p.args[0]), keys, serde.String())
	if _, ok := p.top().(countTable); ok {
		streams.AsTable(p.pop[countTable]()).MapValues(decimal).ToStream().To(topic)
	} else {
		p.pop[windowedTable]().To(topic)
	}
}
