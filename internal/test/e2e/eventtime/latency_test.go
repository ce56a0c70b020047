package eventtime_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// traffic counts an application's requests and their bytes, both ways, by API key.
type traffic struct{ requests, bytes [kmsg.MaxKey + 1]atomic.Int64 }

func (c *traffic) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, e kgo.BrokerE2E) {
	c.requests[key].Add(1)
	c.bytes[key].Add(int64(e.BytesWritten + e.BytesRead))
}

// take returns the counts of some requests since it last did.
func (c *traffic) take(keys ...kmsg.Key) (requests, bytes float64) {
	for _, key := range keys {
		requests += float64(c.requests[key].Swap(0))
		bytes += float64(c.bytes[key].Swap(0))
	}
	return requests, bytes
}

// trial is an application with default settings, a producer, and a reader of its committed output.
type trial struct {
	b                  *testing.B
	id                 string
	brokers            []string
	producer, consumer *kgo.Client
	app                *streams.App
	traffic            traffic
}

func newTrial(b *testing.B) *trial {
	t := &trial{b: b, id: kafkatest.Name("trial"), brokers: kafkatest.Brokers(b)}
	t.producer = kafkatest.Client(b, t.brokers, kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)), kgo.ProducerLinger(0))
	return t
}

func (t *trial) topic(name string, partitions int32) streams.Topic[string, string] {
	kafkatest.CreateTopic(t.b, t.brokers, t.id+name, partitions)
	return streams.NewTopic(t.id+name, serde.String(), serde.String())
}

// start returns once so many tasks are running.
func (t *trial) start(builder *streams.Builder, out string, tasks int) {
	topology, err := builder.Build()
	apptest.Must(t.b, err)
	t.app, err = streams.New(t.id, topology,
		streams.Brokers(t.brokers...), streams.StateDir(t.b.TempDir()), streams.ClientOptions(kgo.WithHooks(&t.traffic)))
	apptest.Must(t.b, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- t.app.Run(ctx) }()
	t.b.Cleanup(func() {
		cancel()
		apptest.Must(t.b, <-done)
	})
	t.consumer = kafkatest.Client(t.b, t.brokers, kgo.ConsumeTopics(out), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for t.app.Ready() != nil || len(t.app.Status().Tasks) < tasks {
		select {
		case err := <-done:
			done <- nil
			t.b.Fatalf("the application ended: %v", err)
		case <-time.After(time.Second / 4):
		}
	}
}

// feed writes records at a rate until ctx ends. Each is dated now, and its value is that time in microseconds.
func (t *trial) feed(ctx context.Context, topic string, perSecond int) {
	const period = 20 * time.Millisecond
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for sent := 0; ctx.Err() == nil; <-ticker.C {
		for range perSecond / int(time.Second/period) {
			now := time.Now()
			r := &kgo.Record{Topic: topic, Key: fmt.Append(nil, sent), Value: fmt.Append(nil, now.UnixMicro()), Timestamp: now}
			t.producer.Produce(context.Background(), r, nil)
			sent++
		}
	}
}

// measure feeds topics at their rates, and returns the sorted delays of the outputs. An output's
// value is the time, in microseconds, at which it was due. The first seconds are left out.
func (t *trial) measure(rates map[string]int) (delays []time.Duration) {
	const warmUp, length = 6 * time.Second, 12 * time.Second
	from := time.Now().Add(warmUp)
	ctx, cancel := context.WithDeadline(t.b.Context(), from.Add(length))
	defer cancel()
	var feeders sync.WaitGroup
	for topic, rate := range rates {
		feeders.Go(func() { t.feed(ctx, topic, rate) })
	}
	for ctx.Err() == nil {
		for _, r := range t.consumer.PollFetches(ctx).Records() {
			due, err := strconv.ParseInt(string(r.Value), 10, 64)
			apptest.Must(t.b, err)
			if time.Now().After(from) {
				delays = append(delays, time.Since(time.UnixMicro(due)))
			}
		}
	}
	feeders.Wait()
	if counts := t.app.Status().Counts; len(delays) == 0 || dropped(counts) > 0 {
		t.b.Fatalf("there are %d results, and these records were dropped: %+v", len(delays), counts.Dropped)
	}
	slices.Sort(delays)
	return delays
}

func (t *trial) report(name string, delays []time.Duration) {
	t.b.ReportMetric(float64(delays[len(delays)/2].Milliseconds()), name+"-median-ms")
	t.b.ReportMetric(float64(delays[len(delays)-1].Milliseconds()), name+"-worst-ms")
}

// reportIdle lets the last records settle, and then counts requests.
func (t *trial) reportIdle() {
	const settling, length = 4 * time.Second, 10 * time.Second
	kinds := map[string][]kmsg.Key{"poll": {kmsg.OffsetFetch, kmsg.ListOffsets}, "fetch": {kmsg.Fetch}, "produce": {kmsg.Produce}}
	<-time.After(settling)
	for _, keys := range kinds {
		t.traffic.take(keys...)
	}
	<-time.After(length)
	for name, keys := range kinds {
		requests, bytes := t.traffic.take(keys...)
		t.b.ReportMetric(requests/length.Seconds(), "idle-"+name+"/s")
		t.b.ReportMetric(bytes/length.Seconds()/1000, "idle-"+name+"-kB/s")
	}
}

// BenchmarkFinalWindows gives the time from a window's end until its result can be read, and the cost of standing idle.
func BenchmarkFinalWindows(b *testing.B) {
	for _, partitions := range []int32{8, 200, 1000} {
		b.Run(fmt.Sprint(partitions), func(b *testing.B) {
			t, builder := newTrial(b), streams.NewBuilder(streams.StepDefaults(streams.InMemory()))
			in, out := t.topic("in", partitions), t.topic("out", 1)
			builder.Stream(in).GroupBy(func(key, _ string) string { return key[max(0, len(key)-2):] }).
				WindowedBy(streams.TumblingWindows(2*time.Second)).Count("counts", streams.FinalResults()).
				Map(func(w streams.Windowed[string], _ int64) (string, string) {
					return w.Key, fmt.Sprint(w.End.UnixMicro())
				}).
				To(out)
			t.start(builder, out.Name(), 2*int(partitions))
			t.report("sparse", t.measure(map[string]int{in.Name(): 50}))
			t.report("live", t.measure(map[string]int{in.Name(): 2000}))
			t.reportIdle()
		})
	}
}

// BenchmarkJoin gives the time from a record until its join can be read, with the table read directly and rekeyed.
func BenchmarkJoin(b *testing.B) {
	const partitions = 4
	for _, table := range []string{"direct", "rekeyed"} {
		b.Run(table, func(b *testing.B) {
			t, builder := newTrial(b), streams.NewBuilder()
			orders, customers, out := t.topic("orders", partitions), t.topic("customers", partitions), t.topic("out", 1)
			rows, tasks := builder.Stream(customers), partitions
			if table == "rekeyed" {
				rows = rows.SelectKey(func(key, _ string) string { return key + "0" })
				tasks += partitions
			}
			builder.Stream(orders).
				LeftJoinTable("join", rows.ToTable("rows"), func(order string, _ streams.Optional[string]) string { return order }).
				To(out)
			t.start(builder, out.Name(), tasks)
			t.report("quiet-table", t.measure(map[string]int{orders.Name(): 200}))
			t.report("busy-table", t.measure(map[string]int{orders.Name(): 200, customers.Name(): 200}))
		})
	}
}
