package eventtime_test

import (
	"context"
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

// deployment is a scenario on kfake or Apache Kafka. The test's goroutine owns it.
type deployment struct {
	*apptest.Instance
	t           *testing.T
	site        *apptest.Site
	topology    *streams.Topology
	left, right string
	producer    *kgo.Client
	consumer    *kgo.Client
	// last has each key's last number, of those that have been read.
	last map[string]int64
}

// deploy writes a scenario's input, and then starts its topology.
func deploy(t *testing.T, s scenario, options ...streams.Option) *deployment {
	t.Helper()
	d := prepare(t, s)
	d.Instance = d.site.Start(d.topology, options...)
	return d
}

// prepare is deploy without the start.
func prepare(t *testing.T, s scenario) *deployment {
	t.Helper()
	site := apptest.NewSite(t, int32(s.partitions))
	d := &deployment{t: t, site: site, last: map[string]int64{}}
	// The broker must not delete input for its old timestamps.
	d.left = site.Topic("left", int32(s.partitions), "retention.ms=-1")
	d.right = site.Topic("right", int32(s.partitions), "retention.ms=-1")
	d.producer = kafkatest.Client(t, site.Brokers, kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)), kgo.ProducerLinger(0))
	out := site.Topic("results", 1, "retention.ms=-1")
	d.consumer = kafkatest.Client(t, site.Brokers, kgo.ConsumeTopics(out), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	d.send(d.left, s.left...)
	d.send(d.right, s.right...)
	d.topology = s.topology(t, d.left, d.right, out)
	return d
}

func raw(topic string, r record) *kgo.Record {
	return &kgo.Record{Topic: topic, Key: []byte(r.Key), Value: []byte(r.Value), Timestamp: r.Time}
}

func (d *deployment) send(topic string, records ...record) {
	d.t.Helper()
	var all []*kgo.Record
	for _, r := range records {
		all = append(all, raw(topic, r))
	}
	apptest.Must(d.t, d.producer.ProduceSync(d.t.Context(), all...).FirstErr())
}

// results returns each key's last number so far, and fails the test if any record was dropped.
func (d *deployment) results() map[string]int64 {
	d.t.Helper()
	if counts := d.Status().Counts; dropped(counts) > 0 {
		d.t.Fatalf("records were dropped: %+v", counts.Dropped)
	}
	ctx, cancel := context.WithTimeout(d.t.Context(), 100*time.Millisecond)
	defer cancel()
	maps.Copy(d.last, apptest.LatestCounts(d.consumer.PollFetches(ctx).Records()))
	return d.last
}

func (d *deployment) wantTotal(want int64) {
	d.t.Helper()
	d.Until(fmt.Sprint("a total of ", want), func() bool { return total(d.results()) >= want })
	apptest.Equal(d.t, total(d.results()), want)
}

func TestABacklogOfOrdersWaitsForARekeyedTableOnKafka(t *testing.T) {
	d := deploy(t, rekeyedCustomers())
	d.Until("a result for each order", func() bool { return len(d.results()) == 100 })
	apptest.Equal(t, total(d.results()), 100)
}

func TestAForeignKeyJoinMakesNoRowLateOnKafka(t *testing.T) {
	deploy(t, foreignKeyRows()).wantTotal(3000)
}

func TestOneBusyKeyClosesTheWindowsOfQuietKeysOnKafka(t *testing.T) {
	const partitions = 4
	d := deploy(t, quietKeys(partitions))
	round := 0
	d.Until("all eight results, while input goes on", func() bool {
		d.send(d.left, busyRound(round, partitions)...)
		round++
		return len(d.results()) == 8
	})
	apptest.Equal(t, total(d.results()), 8)
}

// The open transaction hides the later records of its partition, whose task then has nothing to read but is not idle.
func TestAnOpenTransactionMakesNoRecordLateOnKafka(t *testing.T) {
	const (
		records = 802
		period  = 20 * time.Millisecond
		opensAt = 100
		endsAt  = opensAt + int(12*time.Second/period)
	)
	d := deploy(t, countsBySecond())
	d.Runs(4)
	other := kafkatest.Client(t, d.site.Brokers, kgo.TransactionalID(kafkatest.Name("other")),
		kgo.TransactionTimeout(time.Minute), kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)))
	keys := []string{keyIn(0, 2), keyIn(1, 2)}
	pace := time.NewTicker(period)
	defer pace.Stop()
	for i := range records {
		<-pace.C
		r := at(keys[i%2], fmt.Sprint("group-", i%5), time.Duration(i)*period)
		switch i {
		case opensAt:
			apptest.Must(t, other.BeginTransaction())
			apptest.Must(t, other.ProduceSync(t.Context(), raw(d.left, r)).FirstErr())
			continue
		case endsAt:
			apptest.Must(t, other.EndTransaction(t.Context(), kgo.TryCommit))
		}
		d.send(d.left, r)
	}
	d.wantTotal(records)
}
