package enrich

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

type record = streams.Record[string, string]

func text(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

func build(t *testing.T, b *streams.Builder) *streams.Topology {
	t.Helper()
	topology, err := b.Build()
	apptest.Must(t, err)
	return topology
}

func outputValues(s *apptest.Site) (values []string) {
	for _, r := range kafkatest.ReadAll(s.T, s.Brokers, s.Out) {
		values = append(values, string(r.Value))
	}
	return values
}

func pending(in *apptest.Instance) (total int64) {
	for _, p := range in.Status().Counts.Pending {
		total += p.Count
	}
	return total
}

func TestWaitingOrdersFindTheirCustomersAfterARescale(t *testing.T) {
	s := apptest.NewSite(t, 2)
	customers := s.Topic("customers", 2)
	topology := func(partitions int) *streams.Topology {
		b := streams.NewBuilder()
		names := b.Stream(text(customers)).Repartition("customers", streams.Partitions(partitions)).
			ToTable("names", streams.Versioned(time.Hour))
		b.Stream(text(s.In)).Map(func(order, customer string) (string, string) { return customer, order }).
			LeftJoinTable("label", names, func(order string, name streams.Optional[string]) string {
				return order + " " + name.Or("none")
			}, streams.JoinWait(time.Minute)).To(text(s.Out))
		return build(t, b)
	}
	start := time.Now().Add(-time.Hour)
	dated := func(topic, key, value string, after time.Duration) *kgo.Record {
		r := kafkatest.Record(topic, key, value)
		r.Timestamp = start.Add(after)
		return r
	}
	const orders, buyers, inTime = 1000, 100, 90
	var early, rows, late []*kgo.Record
	want := map[string]int{}
	for i := range orders {
		early = append(early, dated(s.In, fmt.Sprint("o", i), fmt.Sprint(i%buyers), time.Duration(i)*time.Millisecond))
		if i%buyers < inTime {
			want[fmt.Sprint("o", i, " first")] = 1
		} else {
			want[fmt.Sprint("o", i, " none")] = 1
		}
	}
	for i := range buyers {
		if i < inTime {
			rows = append(rows, dated(customers, fmt.Sprint(i), "first", 10*time.Second))
		}
		late = append(late, dated(customers, fmt.Sprint(i), "second", 2*time.Minute))
	}

	kafkatest.Produce(t, s.Brokers, early...)
	in := s.Start(topology(2))
	in.Until("every order to wait", func() bool { return pending(in) == orders })
	in.Stop()

	dir := filepath.Join(t.TempDir(), "savepoint")
	app := func(partitions int) *streams.App {
		app, err := streams.New(s.ID, topology(partitions), streams.Brokers(s.Brokers...), streams.StateDir(t.TempDir()))
		apptest.Must(t, err)
		return app
	}
	_, err := admin.CreateSavepoint(t.Context(), app(2), dir, admin.SavepointOptions{Wait: time.Minute})
	apptest.Must(t, err)
	plan, err := admin.PlanRestore(t.Context(), app(3), dir, admin.RestoreOptions{Wait: time.Minute})
	apptest.Must(t, err)
	apptest.Must(t, plan.Apply(t.Context()))

	kafkatest.Produce(t, s.Brokers, append(rows, late...)...)
	in = s.Start(topology(3))
	kafkatest.ReadCount(t, s.Brokers, s.Out, orders)
	in.Stop()
	got := map[string]int{}
	for _, value := range outputValues(s) {
		got[value]++
	}
	apptest.Equal(t, got, want)
}

func echo(batch []record) []streams.CallResult[string] {
	results := make([]streams.CallResult[string], len(batch))
	for i, r := range batch {
		results[i].Value = r.Value
	}
	return results
}

func TestOneKeysBatchesAreFullAndCommittedOnceThroughACrash(t *testing.T) {
	s := apptest.NewSite(t, 1)
	const records, size = 5000, 100
	var sent []*kgo.Record
	var want []string
	for i := range records {
		sent = append(sent, kafkatest.Record(s.In, "hot", fmt.Sprint(i)))
		want = append(want, fmt.Sprint(i))
	}
	kafkatest.Produce(t, s.Brokers, sent...)
	var calls, partial atomic.Int64
	const hangingCall = 10
	b := streams.NewBuilder()
	b.Stream(text(s.In)).MapBatchesAsync("calls", func(ctx context.Context, batch []record) ([]streams.CallResult[string], error) {
		if len(batch) < size {
			partial.Add(1)
		}
		if calls.Add(1) == hangingCall {
			<-ctx.Done()
		}
		return echo(batch), ctx.Err()
	}, streams.BatchSize(size), streams.BatchLinger(time.Hour), streams.CallTimeout(time.Hour)).To(text(s.Out))
	topology := build(t, b)

	in := s.StartTapped(topology, streams.InstanceID("only"))
	kafkatest.ReadCount(t, s.Brokers, s.Out, (hangingCall-1)*size)
	in.Until("a call to hang", func() bool { return calls.Load() == hangingCall })
	in.Crash()
	in = s.Start(topology, streams.InstanceID("only"))
	kafkatest.ReadCount(t, s.Brokers, s.Out, records)
	in.Stop()
	apptest.Equal(t, outputValues(s), want)
	apptest.Equal(t, partial.Load(), 0)
}

func TestALingerEndsWithNoCommitOrRecordToWakeTheTask(t *testing.T) {
	s := apptest.NewSite(t, 1)
	var called atomic.Bool
	b := streams.NewBuilder()
	b.Stream(text(s.In)).MapBatchesAsync("calls", func(_ context.Context, batch []record) ([]streams.CallResult[string], error) {
		called.Store(true)
		return echo(batch), nil
	}, streams.BatchLinger(300*time.Millisecond))
	s.Send("a")
	in := s.Start(build(t, b), streams.CommitInterval(5*time.Minute), streams.TransactionTimeout(10*time.Minute))
	in.Until("the call", called.Load)
}

func TestEachTasksCopyOfAWatchedTableEndsUpAsTheTable(t *testing.T) {
	s := apptest.NewSite(t, 2)
	topic := s.Topic("rules", 2)
	var mu sync.Mutex
	copies := map[int32]map[string]string{}
	b := streams.NewBuilder()
	rules := b.GlobalTable("rules", text(topic))
	b.Stream(text(s.In)).Process("p", func(p *streams.ProcessorContext[string, string]) (streams.Processor[string, string], error) {
		p.WatchGlobal(rules, func(context.Context) error {
			rows := map[string]string{}
			for rule, err := range p.ScanGlobal(rules) {
				if err != nil {
					return err
				}
				rows[rule.Key] = rule.Value
			}
			mu.Lock()
			defer mu.Unlock()
			copies[p.Partition()] = rows
			return nil
		}, func(_ context.Context, rule record) error {
			mu.Lock()
			defer mu.Unlock()
			copies[p.Partition()][rule.Key] = rule.Value
			if rule.NullValue {
				delete(copies[p.Partition()], rule.Key)
			}
			return nil
		})
		return func(context.Context, record) error { return nil }, nil
	}, streams.Stores(rules))

	want := map[string]string{}
	change := func(round, keys int) {
		var changes []*kgo.Record
		for i := range keys {
			r := kafkatest.Record(topic, fmt.Sprintf("%0200d", i), fmt.Sprint(round))
			want[string(r.Key)] = string(r.Value)
			if i%7 == round%7 {
				r.Value = nil
				delete(want, string(r.Key))
			}
			changes = append(changes, r)
		}
		kafkatest.Produce(t, s.Brokers, changes...)
	}
	change(0, 100)
	in := s.Start(build(t, b))
	// The large round has more keys than the feed keeps.
	for round, keys := range []int{50, 200, 10_000, 30} {
		change(1+round, keys)
		in.Until("both tasks to have the table's rows", func() bool {
			mu.Lock()
			defer mu.Unlock()
			return maps.Equal(copies[0], want) && maps.Equal(copies[1], want)
		})
	}
}
