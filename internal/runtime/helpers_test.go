package runtime_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

func TestMain(m *testing.M) {
	// A failed disk parks Pebble for good.
	const parked = "github.com/millrace/millrace/internal/storage/bytestore.(*failureLatch).Fatalf"
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction(parked))
}

type counts = map[string]int64

func text(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

func numbers(name string) streams.Topic[string, int64] {
	return streams.NewTopic(name, serde.String(), serde.Int64())
}

func build(s *apptest.Site, steps func(*streams.Builder), options ...streams.BuilderOption) *streams.Topology {
	s.T.Helper()
	b := streams.NewBuilder(options...)
	steps(b)
	topology, err := b.Build()
	apptest.Must(s.T, err)
	return topology
}

func copying(s *apptest.Site, options ...streams.StepOption) *streams.Topology {
	return build(s, func(b *streams.Builder) { b.Stream(text(s.In), options...).To(text(s.Out)) })
}

// counting counts the input by key, in the store "counts".
func counting(s *apptest.Site, options ...streams.StepOption) *streams.Topology {
	return countingWith(s, func(string, string) {}, options...)
}

func countingWith(s *apptest.Site, peek func(key, value string), options ...streams.StepOption) *streams.Topology {
	return build(s, func(b *streams.Builder) {
		b.Stream(text(s.In)).Peek(peek).GroupByKey().Count("counts", options...).ToStream().To(numbers(s.Out))
	})
}

func byValue(_, value string) string { return value }

// regrouping counts by value, and so through a repartition topic.
func regrouping(s *apptest.Site, options ...streams.StepOption) *streams.Topology {
	return build(s, func(b *streams.Builder) {
		b.Stream(text(s.In)).GroupBy(byValue).Count("counts", options...).ToStream().To(numbers(s.Out))
	})
}

func changelog(s *apptest.Site) string { return s.ID + "-counts-changelog" }

func values(records []*kgo.Record) (all []string) {
	for _, r := range records {
		all = append(all, string(r.Value))
	}
	return all
}

func output(s *apptest.Site) []string { return values(kafkatest.ReadAll(s.T, s.Brokers, s.Out)) }

func numbered(count int) (keys []string) {
	for i := range count {
		keys = append(keys, fmt.Sprint("k", i))
	}
	return keys
}

// tally sends keys, and adds them to the counts that they must lead to.
func tally(s *apptest.Site, want counts, keys ...string) {
	s.T.Helper()
	s.Send(keys...)
	for _, key := range keys {
		want[key]++
	}
}

// countAndStop counts keys on an instance of its own, and checks the result.
func countAndStop(s *apptest.Site, want counts, keys []string, options ...streams.Option) *apptest.Instance {
	s.T.Helper()
	tally(s, want, keys...)
	in := s.Start(counting(s), options...)
	s.WantCounts(in, want)
	in.Stop()
	return in
}

func awaitRequests(in *apptest.Instance, key kmsg.Key, fate kafkatest.Fate, more int) {
	target := in.Tap.Count(key, fate) + more
	in.Until(fmt.Sprint(more, " more of ", key.Name()), func() bool { return in.Tap.Count(key, fate) >= target })
}

func awaitFate(in *apptest.Instance, key kmsg.Key, fate kafkatest.Fate) {
	in.Until("the fault in "+key.Name(), func() bool { return in.Tap.Count(key, fate) > 0 })
}

// gate holds up whoever passes it, until it opens.
type gate struct {
	reached, opened chan struct{}
	reach, open     func()
}

func newGate(t *testing.T) *gate {
	g := &gate{reached: make(chan struct{}), opened: make(chan struct{})}
	g.reach, g.open = sync.OnceFunc(func() { close(g.reached) }), sync.OnceFunc(func() { close(g.opened) })
	context.AfterFunc(t.Context(), g.open)
	return g
}

func (g *gate) pass() {
	g.reach()
	<-g.opened
}

func (g *gate) await(in *apptest.Instance) {
	in.Until("something to reach the gate", func() bool {
		select {
		case <-g.reached:
			return true
		default:
			return false
		}
	})
}

// restores records the progress that an instance reports.
type restores struct {
	mu      sync.Mutex
	reports []streams.StoreProgress
}

func (r *restores) option() streams.Option {
	return streams.OnRestore(func(p streams.StoreProgress) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.reports = append(r.reports, p)
	})
}

func (r *restores) last() (p streams.StoreProgress) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.reports) > 0 {
		p = r.reports[len(r.reports)-1]
	}
	return p
}

// transaction writes records in a transaction, and leaves it open.
func transaction(s *apptest.Site, records ...*kgo.Record) (end func(kgo.TransactionEndTry)) {
	s.T.Helper()
	client := kafkatest.Client(s.T, s.Brokers, kgo.TransactionalID(kafkatest.Name("writer")),
		kgo.RecordPartitioner(kgo.ManualPartitioner()))
	apptest.Must(s.T, client.BeginTransaction(), client.ProduceSync(s.T.Context(), records...).FirstErr())
	return func(how kgo.TransactionEndTry) { apptest.Must(s.T, client.EndTransaction(s.T.Context(), how)) }
}

func logged(s *apptest.Site, key string, count int64) *kgo.Record {
	value, _ := serde.Int64().Encode(serde.Context{}, nil, count)
	return &kgo.Record{Topic: changelog(s), Key: []byte(key), Value: value}
}
