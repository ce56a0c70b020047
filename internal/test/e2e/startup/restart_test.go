package startup

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

func (s site) growOutput() {
	grown, err := s.Admin.CreatePartitions(s.T.Context(), 1, s.Out)
	apptest.Must(s.T, err, grown.Error())
}

func TestARestartOutlastsAnOutage(t *testing.T) {
	s := newSite(t, 1)
	const timeout = 2 * time.Second
	tap := &kafkatest.Tap{}
	in := s.Start(s.counting(), streams.ClientOptions(tap.Option()), streams.StartTimeout(timeout), streams.ShutdownTimeout(timeout))
	s.Send("a")
	s.WantCounts(in, counts{"a": 1})
	// A commit is in flight when the topics change, and the outage begins before the next instance.
	tap.Rule(func(key kmsg.Key) kafkatest.Fate {
		if key == kmsg.Produce || in.Status().State == streams.Starting {
			return kafkatest.Cut
		}
		return kafkatest.Pass
	})
	s.Send("a")
	in.Until("the commit", func() bool { return tap.Count(kmsg.Produce, kafkatest.Cut) > 0 })
	s.growOutput()
	// That warning comes after three seconds, and so after both timeouts.
	in.Until("the restart to wait", func() bool { return in.Logged("starting again") && in.Logged("still trying to connect") })
	tap.Rule(nil)
	s.Drained(in, s.In, s.repartition())
	var highest int64 // The key may have moved to another partition of the output.
	for _, r := range kafkatest.ReadAll(t, s.Brokers, s.Out) {
		highest = max(highest, apptest.LatestCounts([]*kgo.Record{r})["a"])
	}
	apptest.Equal(t, highest, 2)
}

func TestARestartKeepsTheStoresOpen(t *testing.T) {
	s := newSite(t, 2)
	var opened, restored atomic.Int64
	topology := s.build(func(b *streams.Builder) {
		in := b.Stream(text(s.In))
		in.GroupByKey().Count("volatile", streams.InMemory())
		s.count(in)
		b.GlobalTable("rows", text(s.Topic("rows", 1)))
	})
	in := s.Start(topology,
		streams.PebbleOptions(func(*pebble.Options) { opened.Add(1) }),
		streams.OnRestore(func(p streams.StoreProgress) { restored.Add(p.Records) }))
	s.Send("b", "b")
	s.WantCounts(in, counts{"b": 2})
	in.Runs(4)
	first := opened.Load()
	s.growOutput()
	in.Until("the restart", func() bool { return in.Logged("starting again") })
	in.Runs(4)
	s.Send("c")
	s.WantCounts(in, counts{"b": 2, "c": 1})
	if first < 3 || opened.Load() != first || restored.Load() != 0 {
		t.Errorf("%d databases were opened at first and %d in all, and %d records restored", first, opened.Load(), restored.Load())
	}
	in.Stop()
}
