package tracing

import (
	"testing"

	"go.opentelemetry.io/otel/trace"

	"github.com/millrace/millrace/internal/topology"
)

func TestMemoryIsBoundedAndKeepsTheLatest(t *testing.T) {
	sampled := trace.NewSpanContext(trace.SpanContextConfig{TraceFlags: trace.FlagsSampled})
	node := &topology.Node{}
	for _, keys := range []int{1, 300, 1_000_000} {
		var m memory
		const records = 5 * generationVisits
		for i := range records {
			m.note(node, i%keys, visit{span: sampled, time: int64(i)})
		}
		held := 0
		for _, generation := range []map[row][]visit{m.young, m.old} {
			for _, visits := range generation {
				held += len(visits)
			}
		}
		if most := 2 * (generationVisits + maxLinks); held > most {
			t.Errorf("with %d keys, %d visits are held; want at most %d", keys, held, most)
		}
		if visits := m.of(node, (records-1)%keys); len(visits) > maxLinks || visits[len(visits)-1].time != records-1 {
			t.Errorf("with %d keys, the last has the visits %v", keys, visits)
		}
	}
}
