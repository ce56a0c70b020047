package typedstore_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// outdated is a serde that stops reading what stores hold, as a release's does when a newer one has written them.
type outdated struct {
	serde.Serde[string]
	broken *atomic.Bool
	panics bool
}

func (s outdated) Decode(c serde.Context, data []byte) (string, error) {
	if !s.broken.Load() || !strings.HasSuffix(c.Topic, "-changelog") {
		return s.Serde.Decode(c, data)
	}
	if s.panics {
		panic("unknown format")
	}
	return "", errors.New("unknown format")
}

func TestAnUnreadableRowStopsTheApplicationWhateverThePolicy(t *testing.T) {
	type stream = streams.Stream[string, string]
	last := func(_, value string) string { return value }
	steps := map[string]func(*streams.Builder, stream, serde.Serde[string]){
		"aggregate": func(_ *streams.Builder, in stream, _ serde.Serde[string]) { in.GroupByKey().Reduce("rows", last) },
		"window": func(_ *streams.Builder, in stream, _ serde.Serde[string]) {
			in.GroupByKey().WindowedBy(streams.TumblingWindows(time.Hour)).Reduce("rows", last)
		},
		"final window": func(_ *streams.Builder, in stream, _ serde.Serde[string]) {
			in.GroupByKey().WindowedBy(streams.TumblingWindows(time.Second)).Reduce("rows", last, streams.FinalResults())
		},
		"versioned table": func(_ *streams.Builder, in stream, _ serde.Serde[string]) {
			in.JoinTable("joined", in.ToTable("rows", streams.Versioned(time.Hour)), last)
		},
		"stream join": func(_ *streams.Builder, in stream, _ serde.Serde[string]) {
			in.Join("rows", in, streams.JoinWithin(time.Hour), last)
		},
		"suppress": func(_ *streams.Builder, in stream, values serde.Serde[string]) {
			in.ToTable("table", streams.ValueSerde(serde.String())).Suppress("rows", time.Second, streams.ValueSerde(values))
		},
		"a processor that words its own error": func(b *streams.Builder, in stream, values serde.Serde[string]) {
			store := b.KeyValueStore[string, string]("rows", streams.ValueSerde(values))
			in.Process("keep", func(c *streams.ProcessorContext[string, string]) (streams.Processor[string, string], error) {
				rows := c.KeyValue(store)
				return func(_ context.Context, r streams.Record[string, string]) error {
					if _, _, err := rows.Get(r.Key); err != nil {
						return errors.New("no balance")
					}
					return rows.Put(r.Key, r.Value)
				}, nil
			}, streams.Stores(store))
		},
	}
	for name, step := range steps {
		for how, panics := range map[string]bool{"error": false, "panic": true} {
			t.Run(name+"/"+how, func(t *testing.T) {
				values := outdated{Serde: serde.String(), broken: &atomic.Bool{}, panics: panics}
				input := streams.NewTopic[string, string]("in", serde.String(), values)
				b := streams.NewBuilder(streams.OnProcessError(streams.Skip()), streams.OnDecodeError(streams.Skip()))
				step(b, b.Stream(input), values)
				topology, err := b.Build()
				if err != nil {
					t.Fatal(err)
				}
				d := testutil.NewDriver(t, topology)
				d.PipeAt(input, "k", "old", time.Unix(10, 0))
				d.Restart()
				values.broken.Store(true)
				err = d.TryPipeRecords(input, streams.Record[string, string]{Key: "k", Value: "good", Time: time.Unix(20, 0)})
				for _, part := range []string{`store "rows`, "unknown format", "run a release whose serde reads"} {
					if err == nil || !strings.Contains(err.Error(), part) {
						t.Fatalf("got the error %v; want one that mentions %q", err, part)
					}
				}
			})
		}
	}
}
