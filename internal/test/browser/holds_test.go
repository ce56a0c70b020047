package browser_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/browser"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

func TestThePageSaysWhyAWindowIsOpen(t *testing.T) {
	s := apptest.NewSite(t, 2)
	page := browser.Start(t)
	minutes := streams.TumblingWindows(time.Minute)
	b := streams.NewBuilder()
	in := b.Stream(streams.NewTopic(s.In, serde.String(), serde.String()))
	in.GroupByKey().WindowedBy(minutes).Count("direct", streams.FinalResults())
	in.Repartition("spread").GroupByKey().WindowedBy(minutes).Count("behind", streams.FinalResults())

	noon := time.Now().UTC().Truncate(time.Hour)
	sale := func(partition int32, after time.Duration) *kgo.Record {
		return &kgo.Record{Topic: s.In, Partition: partition, Key: []byte("k"), Value: []byte{}, Timestamp: noon.Add(after)}
	}
	kafkatest.ProduceToPartitions(t, s.Brokers, sale(0, 0), sale(0, 5*time.Minute), sale(1, 0))
	producer := kafkatest.Client(t, s.Brokers, kgo.TransactionalID(s.ID+"-producer"), kgo.TransactionTimeout(kafkatest.Timeout),
		kgo.RecordPartitioner(kgo.ManualPartitioner()))
	apptest.Must(t, producer.BeginTransaction(), producer.ProduceSync(t.Context(), sale(1, time.Second)).FirstErr())

	page.Open(serve(s, build(t, b), nil, "only").link())
	shown := func(after time.Duration) string { return noon.Add(after).Format(time.DateTime) + " UTC" }
	slowest := fmt.Sprintf("topic %q partition 1", s.In)
	page.Await("#watermarks tbody tr:first-child", "direct", shown(0), s.In+"_1", "the end of an open transaction in "+slowest)
	page.Await("#watermarks tbody tr:last-child", "behind", shown(0), "upstream task "+s.In+"_1", "5 min 2")
	// Each record has passed a repartition topic too.
	page.Await("#tile-rate", "3 records in all")
	wantFit(t, page, "watermarks")

	apptest.Must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	page.Await("#watermarks tbody tr:first-child", shown(time.Second), "a later record in "+slowest)
	page.Await("#watermarks tbody tr:last-child", shown(5*time.Minute), "a later record, of any key", "0 ms 1")
}

func TestAStalledTaskIsNamedAndItsLagGrows(t *testing.T) {
	s := apptest.NewSite(t, 1)
	page := browser.Start(t)
	// These are more than the fetch buffer takes.
	var records []*kgo.Record
	for range 40 {
		value := make([]byte, 200<<10)
		_, _ = rand.Read(value)
		records = append(records, &kgo.Record{Topic: s.In, Value: value})
	}
	kafkatest.Produce(t, s.Brokers, records...)
	stuck, free := context.WithCancel(t.Context())
	defer free()
	b := streams.NewBuilder()
	b.Stream(streams.NewTopic(s.In, serde.String(), serde.String())).ForEach(func(string, string) { <-stuck.Done() })

	page.Open(serve(s, build(t, b), nil, "only", streams.StallTimeout(time.Second)).link())
	page.Await("#health", "Stalled")
	page.Await("#notices", "only has stalled: task "+s.In+"_0 is in step")
	page.Await("#tasks tbody", "stalled")
	page.Await("#tile-lag", "Lag 40 ")
	s.Send("a", "b", "c")
	page.Await("#tile-lag", "Lag 43 ")
	free()
	page.Await("#health, #tile-lag", "Running", "Lag 0 ")
}

func TestTwoHundredPartitionsFit(t *testing.T) {
	slow(t)
	s := apptest.NewSite(t, 200)
	page := browser.Start(t)
	b := streams.NewBuilder()
	b.Stream(streams.NewTopic(s.In, serde.String(), serde.String())).Repartition("again").ForEach(func(string, string) {})
	keepSending(s)
	page.Open(serve(s, build(t, b), nil, "only").link())
	page.Await("#tile-tasks", "400 of 400")
	page.Await("#partitions h3", "× the mean")
	page.Await("#tasks", "The first 200 of 400")
	apptest.Equal(t, len(page.Texts("#partitions .bar")), 400)
	wantFit(t, page, "partitions")
}
