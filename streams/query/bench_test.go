package query_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/query"
)

const (
	benchPartitions = 4
	benchKeys       = 100_000
)

// load is one kind of query, asked so many times a second beside processing.
type load struct {
	name      string
	perSecond int
	ask       func(ctx context.Context, p *pair) error
}

var loads = []load{
	{"none", 0, nil},
	{"local-get", 10_000, func(ctx context.Context, p *pair) error { return p.get(ctx, p.local) }},
	{"routed-get", 1000, func(ctx context.Context, p *pair) error { return p.get(ctx, p.remote) }},
	{"page-of-100", 20, func(ctx context.Context, p *pair) error {
		_, err := p.counts.Range(ctx, p.local[rand.IntN(len(p.local))], "~", state.Ascending)
		return err
	}},
}

// pair is two instances in this process, and the keys of each as the first sees them.
type pair struct {
	nodes         [2]*node
	counts        *query.KeyValue[string, int64]
	local, remote []string
}

func benchKey(i int) string { return fmt.Sprintf("key-%06d", i) }

func (p *pair) get(ctx context.Context, keys []string) error {
	_, _, err := p.counts.Get(ctx, keys[rand.IntN(len(keys))])
	return err
}

// BenchmarkQueries counts the same input under each load in turn. It reports the median
// processing rate, and the latency of the queries both meanwhile and once all is counted.
func BenchmarkQueries(b *testing.B) {
	records, rounds := 3_000_000, 3
	if testing.Short() {
		records = 300_000
		rounds = 1
	}
	brokers, input := kafkatest.Brokers(b), kafkatest.Name("bench")
	kafkatest.CreateTopic(b, brokers, input, benchPartitions)
	producer, value := kafkatest.Client(b, brokers), make([]byte, 100)
	for range records {
		producer.Produce(b.Context(), &kgo.Record{Topic: input, Key: []byte(benchKey(rand.IntN(benchKeys))), Value: value},
			func(_ *kgo.Record, err error) {
				if err != nil {
					b.Error(err)
				}
			})
	}
	apptest.Must(b, producer.Flush(b.Context()))

	rates, busy, idle := make([][]float64, len(loads)), make([][]time.Duration, len(loads)), make([][]time.Duration, len(loads))
	for range rounds {
		for i, l := range loads {
			p := startPair(b, brokers, input)
			rate, latencies := p.process(b, records, l)
			rates[i] = append(rates[i], rate)
			busy[i] = append(busy[i], latencies...)
			for range l.perSecond {
				idle[i] = append(idle[i], p.timed(b, l))
			}
			p.nodes[0].stop()
			p.nodes[1].stop()
		}
	}
	for i, l := range loads {
		b.ReportMetric(quantile(rates[i], 0.5), l.name+"-records/s")
		if l.ask == nil {
			b.Logf("no queries: %.0f records a second", rates[i])
			continue
		}
		seconds := 0.0
		for _, rate := range rates[i] {
			seconds += float64(records) / rate
		}
		b.Logf("%s, %.0f a second: %.0f records a second (median %+.1f%%); busy p50 %v, p99 %v; idle p50 %v, p99 %v",
			l.name, float64(len(busy[i]))/seconds, rates[i], 100*(quantile(rates[i], 0.5)/quantile(rates[0], 0.5)-1),
			quantile(busy[i], 0.5), quantile(busy[i], 0.99), quantile(idle[i], 0.5), quantile(idle[i], 0.99))
	}
}

func quantile[T float64 | time.Duration](values []T, q float64) T {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)))]
}

// startPair returns once the tasks are shared out. Nothing is processed until Resume.
func startPair(b *testing.B, brokers []string, input string) *pair {
	builder := streams.NewBuilder()
	builder.Stream(textTopic(input)).GroupByKey().Count("counts")
	topology, id, p := must(builder.Build()), kafkatest.Name("bench"), &pair{}
	for i := range p.nodes {
		p.nodes[i] = startNode(b, brokers, id, fmt.Sprint(i), topology, []string{"counts"},
			streams.Workers(1), streams.MemoryBudget(256<<20), streams.CommitInterval(100*time.Millisecond),
			streams.SessionTimeout(10*time.Second))
		p.nodes[i].Pause()
	}
	awaitShares(b, benchPartitions/2, p.nodes[:]...)
	p.counts = p.nodes[0].counts()
	own := p.nodes[0].partitions(streams.Active)
	for i := range benchKeys {
		if key := benchKey(i); slices.Contains(own, record.Partition([]byte(key), benchPartitions)) {
			p.local = append(p.local, key)
		} else {
			p.remote = append(p.remote, key)
		}
	}
	retried(b, "a route", func() (query.Page[string, int64], error) { return p.counts.All(b.Context(), state.Ascending) })
	return p
}

func (p *pair) timed(b *testing.B, l load) time.Duration {
	began := time.Now()
	if err := l.ask(b.Context(), p); err != nil {
		b.Error(err)
	}
	return time.Since(began)
}

// process counts the input, while four callers keep up the load as well as they can.
func (p *pair) process(b *testing.B, records int, l load) (rate float64, latencies []time.Duration) {
	processed := func() int64 { return p.nodes[0].Status().Counts.Processed + p.nodes[1].Status().Counts.Processed }
	before, began := processed(), time.Now()
	var finished atomic.Bool
	var asked atomic.Int64
	var callers sync.WaitGroup
	taken := make([][]time.Duration, 4*min(l.perSecond, 1))
	for i := range taken {
		callers.Go(func() {
			for !finished.Load() && !b.Failed() {
				time.Sleep(time.Until(began.Add(time.Duration(asked.Add(1)) * time.Second / time.Duration(l.perSecond))))
				taken[i] = append(taken[i], p.timed(b, l))
			}
		})
	}
	p.nodes[0].Resume()
	p.nodes[1].Resume()
	kafkatest.Eventually(b, "the input to be counted", func() bool { return processed() >= int64(records) })
	rate = float64(int64(records)-before) / time.Since(began).Seconds()
	finished.Store(true)
	callers.Wait()
	return rate, slices.Concat(taken...)
}
