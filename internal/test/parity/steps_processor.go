package parity

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
)

type (
	processorContext = streams.ProcessorContext[string, string]
	processor        = streams.Processor[string, string]
)

func (p *program) processorStep(step string) bool {
	switch step {
	case "metadata":
		p.push(p.stream().ProcessValues(p.name, metadata))
	case "punctuateStream":
		p.punctuate(streams.EventTime)
	case "punctuateWall":
		p.punctuate(streams.WallClock)
	case "keyValueStore":
		store := p.b.KeyValueStore[string, string](p.store())
		p.probe(store, func(c *processorContext, r record, out *reading) { out.keyValue(c.KeyValue(store), r) })
	case "windowStore":
		size := p.span(0)
		store := p.b.WindowStore[string, string](p.store(), size, p.span(1))
		p.probe(store, func(c *processorContext, r record, out *reading) { out.window(c.Window(store), r, size) })
	case "sessionStore":
		store := p.b.SessionStore[string, string](p.store(), p.span(0))
		p.probe(store, func(c *processorContext, r record, out *reading) { out.session(c.Session(store), r) })
	case "versionedStore":
		store := p.b.VersionedStore[string, string](p.name, p.span(0))
		p.probe(store, func(c *processorContext, r record, out *reading) { out.versioned(c.Versioned(store), r) })
	default:
		return false
	}
	return true
}

func metadata(c *processorContext) (processor, error) {
	return func(_ context.Context, r record) error {
		from, _ := c.Origin()
		r.Value = fmt.Sprintf("%s %d %d %d", from.Topic, from.Partition, from.Offset, c.StreamTime().UnixMilli())
		r.NullValue = false
		r.Time = r.Time.Add(time.Millisecond)
		return c.Forward(r)
	}, nil
}

func (p *program) punctuate(domain streams.TimeDomain) {
	interval := p.span(0)
	var start time.Time
	if len(p.args) > 1 {
		start = time.UnixMilli(0).Add(p.span(1))
	}
	p.push(p.stream().Process(p.name, func(c *processorContext) (processor, error) {
		tick := func(_ context.Context, now time.Time) error { return c.Forward(record{Key: "tick", Time: now}) }
		if start.IsZero() {
			c.Punctuate(interval, domain, tick)
		} else {
			c.PunctuateFrom(start, interval, domain, tick)
		}
		return func(_ context.Context, r record) error { return c.Forward(r) }, nil
	}))
}

// probe adds a processor that writes each record to a store, and forwards what it reads there.
func (p *program) probe(store streams.Store, read func(*processorContext, record, *reading)) {
	p.push(p.stream().Process(p.name, func(c *processorContext) (processor, error) {
		return func(_ context.Context, r record) error {
			if r.NullKey {
				return nil
			}
			var out reading
			read(c, r, &out)
			r.Value = strings.Join(out.parts, " ")
			r.NullValue = false
			return errors.Join(out.err, c.Forward(r))
		}, nil
	}, streams.Stores(store)))
}

// reading gathers what a probe finds.
type reading struct {
	parts []string
	err   error
}

func (out *reading) check(err error) { out.err = errors.Join(out.err, err) }

func (out *reading) value(value string, found bool, err error) {
	out.parts = append(out.parts, orNull(value, found))
	out.check(err)
}

// list sorts the entries where Kafka Streams leaves their order to the kind of store.
func (out *reading) list[K any](entries iter.Seq2[state.Entry[K, string], error], sorted bool) {
	var texts []string
	for entry, err := range entries {
		out.check(err)
		key := fmt.Sprint(entry.Key)
		if w, ok := any(entry.Key).(state.Windowed[string]); ok {
			key = windowText(w)
		}
		texts = append(texts, key+"="+entry.Value)
	}
	if sorted {
		slices.Sort(texts)
	}
	out.parts = append(out.parts, strings.Join(texts, ","))
}

func windowText(w state.Windowed[string]) string {
	return fmt.Sprintf("%s@%d/%d", w.Key, w.Start.UnixMilli(), w.End.UnixMilli())
}

func (out *reading) keyValue(store *state.KeyValue[string, string], r record) {
	out.value(store.Get(r.Key))
	if r.NullValue {
		out.check(store.Delete(r.Key))
	} else {
		out.check(store.Put(r.Key, r.Value))
	}
	out.list(store.All(state.Ascending), false)
	out.list(store.Range("a", "aa", state.Descending), false)
	out.list(store.Prefix("a", state.Ascending), false)
}

func (out *reading) window(store *state.Window[string, string], r record, size time.Duration) {
	start := time.UnixMilli(r.Time.UnixMilli() - r.Time.UnixMilli()%size.Milliseconds())
	out.value(store.Get(r.Key, start))
	if r.NullValue {
		out.check(store.Delete(r.Key, start))
	} else {
		out.check(store.Put(r.Key, start, r.Value))
	}
	first, last := start.Add(-2*size), start.Add(size)
	out.list(store.Fetch(r.Key, first, last, state.Descending), false)
	out.list(store.FetchAll(first, last, state.Ascending), true)
}

func (out *reading) session(store *state.Session[string, string], r record) {
	const reach = 4 * time.Millisecond
	start, end := time.UnixMilli(r.Time.UnixMilli()-r.Time.UnixMilli()%3), r.Time
	out.value(store.Get(r.Key, start, end))
	if r.NullValue {
		out.check(store.Delete(r.Key, start, end))
	} else {
		out.check(store.Put(r.Key, start, end, r.Value))
	}
	out.list(store.Fetch(r.Key, start.Add(-reach), end.Add(reach), state.Ascending), true)
}

func (out *reading) versioned(store *state.Versioned[string, string], r record) {
	var err error
	if r.NullValue {
		err = store.Delete(r.Key, r.Time)
	} else {
		err = store.Put(r.Key, r.Value, r.Time)
	}
	out.parts = append(out.parts, fmt.Sprint(err == nil))
	if !errors.Is(err, state.ErrTooOld) {
		out.check(err)
	}
	version := func(v state.Version[string], found bool, err error) {
		out.value(v.Value+"@"+decimal(v.Time.UnixMilli()), found, err)
	}
	version(store.Get(r.Key))
	version(store.GetAsOf(r.Key, time.UnixMilli(max(0, r.Time.UnixMilli()-2))))
}
