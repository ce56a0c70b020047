package composed

import (
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

type (
	amounts = streams.Stream[string, int64]
	amount  = streams.Record[string, int64]
	windows = streams.WindowedTable[string, int64]
)

func numbers(name string) streams.Topic[string, int64] {
	return streams.NewTopic(name, serde.String(), serde.Int64())
}

func text(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

func build(t *testing.T, b *streams.Builder) *streams.Topology {
	t.Helper()
	topology, err := b.Build()
	apptest.Must(t, err)
	return topology
}

func deadLettering() *streams.Builder {
	return streams.NewBuilder(streams.OnProcessError(streams.DeadLetter("dead")))
}

func values[V any](d *testutil.Driver, topic streams.Topic[string, V]) (all []V) {
	for _, r := range d.Read(topic) {
		all = append(all, r.Value)
	}
	return all
}

func ms(millis int64) time.Time { return time.UnixMilli(millis) }

func plus(a, b int64) int64 { return a + b }

func minus(a, b int64) int64 { return a - b }

func itself(value int64) int64 { return value }

// positive panics on the values that the tests use as bad records.
func positive(value int64) int64 {
	if value < 0 {
		panic("a bad value")
	}
	return value
}

func intoOne(_ streams.Windowed[string], value int64) (string, int64) { return "all", value }

func withoutWindow(key streams.Windowed[string], value int64) (string, int64) { return key.Key, value }
