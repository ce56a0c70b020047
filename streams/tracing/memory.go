package tracing

import (
	"fmt"
	"hash/maphash"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/window"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/state"
)

// Stores keep Java's bytes, which have no room for a span. So each task remembers
// its latest sampled records in memory, by step and key, and links to those.

const (
	// maxLinks bounds a span's links, and the visits that are kept for one key.
	maxLinks = 16
	// generationVisits is the least that a task remembers. It holds up to twice as many.
	generationVisits = 4096
)

// visit is a sampled record that has reached a step with a store.
type visit struct {
	span  trace.SpanContext
	input int
	time  int64
	// linked says that an update has passed it on; followed, that a record which
	// was not sampled has come since.
	linked, followed bool
}

// row is a key at a step. The key is hashed, so that a long one takes no more room.
type row struct {
	node *topology.Node
	key  uint64
}

type memory struct {
	seed maphash.Seed
	// When young is full it becomes old, and what was old is forgotten.
	young, old map[row][]visit
	visits     int
}

func (m *memory) empty() bool { return m.young == nil }

func (m *memory) rowOf(node *topology.Node, key any) row {
	if text, ok := key.(string); ok {
		return row{node, maphash.String(m.seed, text)}
	}
	return row{node, maphash.Bytes(m.seed, fmt.Appendf(nil, "%T %v", key, key))}
}

// of returns a key's visits, oldest first.
func (m *memory) of(node *topology.Node, key any) []visit { return m.find(m.rowOf(node, key)) }

func (m *memory) find(r row) []visit {
	if visits, ok := m.young[r]; ok {
		return visits
	}
	return m.old[r]
}

func (m *memory) note(node *topology.Node, key any, v visit) {
	if !v.span.IsSampled() {
		if !m.empty() {
			if visits := m.of(node, key); len(visits) > 0 {
				visits[len(visits)-1].followed = true
			}
		}
		return
	}
	if m.empty() {
		m.seed = maphash.MakeSeed()
		m.young = map[row][]visit{}
	} else if m.visits >= generationVisits {
		m.old = m.young
		m.young = map[row][]visit{}
		m.visits = 0
	}
	r := m.rowOf(node, key)
	visits := m.find(r)
	if len(visits) == maxLinks {
		visits = visits[:copy(visits, visits[1:])]
	}
	visits = append(visits, v)
	m.visits += len(visits) - len(m.young[r])
	m.young[r] = visits
}

// writerOf returns the record that wrote the row which a step has looked up.
func (t *tracer) writerOf(store *topology.Store, hop task.Hop) []trace.SpanContext {
	visits := t.memory.of(store.Owner, hop.Key)
	// A foreign-key join looks up the key that it received, and answers under another.
	if received := t.inHand[hop.From.Node]; len(visits) == 0 && received != nil && reflect.TypeOf(received) != reflect.TypeOf(hop.Key) {
		visits = t.memory.of(store.Owner, received)
	}
	var writer *visit
	for i, v := range visits {
		if store.Kind != operator.VersionedKind || v.time <= hop.Time && (writer == nil || v.time >= writer.time) {
			writer = &visits[i]
		}
	}
	if writer == nil || writer.followed {
		return nil
	}
	return []trace.SpanContext{writer.span}
}

// partners returns the stored record that a join of two streams has matched.
func (t *tracer) partners(hop task.Hop) []trace.SpanContext {
	return spansOf(t.memory.of(hop.From.Node, hop.Key), func(v *visit) bool {
		return v.input == hop.Partner.Input && v.time == hop.Partner.Time
	})
}

// contributors returns the records of a window, or those that a table has taken in
// since it last forwarded the key.
func (t *tracer) contributors(hop task.Hop) []trace.SpanContext {
	node := hop.From.Node
	if visits := t.memory.of(node, hop.Key); len(visits) > 0 {
		return spansOf(visits, func(v *visit) (fresh bool) {
			fresh = !v.linked
			v.linked = true
			return fresh
		})
	}
	key, first, last, ok := windowOf(hop.Key)
	if !ok {
		return nil
	}
	if slices.ContainsFunc(node.Stores, endsOutside) {
		last--
	}
	return spansOf(t.memory.of(node, key), func(v *visit) bool { return first <= v.time && v.time <= last })
}

// endsOutside tells tumbling, hopping and calendar windows from those that include their end.
func endsOutside(store *topology.Store) bool { return window.ExcludesEnd(store.Shape) }

// windowOf takes a [state.Windowed] of any key apart.
func windowOf(windowed any) (key any, start, end int64, ok bool) {
	value, sample := reflect.ValueOf(windowed), reflect.TypeFor[state.Windowed[int]]()
	if value.Type().PkgPath() != sample.PkgPath() || !strings.HasPrefix(value.Type().Name(), "Windowed[") {
		return nil, 0, 0, false
	}
	millis := func(field string) int64 { return value.FieldByName(field).Interface().(time.Time).UnixMilli() }
	return value.FieldByName("Key").Interface(), millis("Start"), millis("End"), true
}

func spansOf(visits []visit, wanted func(*visit) bool) (spans []trace.SpanContext) {
	for i := range visits {
		if wanted(&visits[i]) {
			spans = append(spans, visits[i].span)
		}
	}
	return spans
}
