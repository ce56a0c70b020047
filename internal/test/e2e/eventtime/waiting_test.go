package eventtime_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// outage keeps a task retrying the record with the key "stuck", until it is over.
type outage struct{ over atomic.Bool }

func (o *outage) pass(_ context.Context, key, _ string) (bool, error) {
	if key == "stuck" && !o.over.Load() {
		return false, serde.Retryable(errors.New("a service is down"))
	}
	return true, nil
}

func matched(_ string, row streams.Optional[string]) int64 {
	if row.Or("") == "" {
		return 0
	}
	return 1
}

// stuckCustomer has one order, whose customer's row cannot be rekeyed during an outage.
func stuckCustomer(o *outage) scenario {
	return scenario{
		partitions: 1,
		steps: func(b *streams.Builder, customers, orders streams.Topic[string, string]) streams.Stream[string, int64] {
			byID := b.Stream(customers).TryFilter(o.pass).SelectKey(byValue).ToTable("customers")
			return b.Stream(orders).LeftJoinTable("orders", byID, matched)
		},
		left:  []record{at("stuck", "ann", 0)},
		right: []record{at("ann", "order", time.Hour)},
	}
}

// stuckPartition has a record in the first second of one partition, which an outage holds up. The other partition is a minute ahead.
func stuckPartition(o *outage) scenario {
	other := keyIn(0, 2)
	if kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(&kgo.Record{Key: []byte("stuck")}, 2) == 0 {
		other = keyIn(1, 2)
	}
	return scenario{
		partitions: 2,
		steps: func(b *streams.Builder, in, _ streams.Topic[string, string]) streams.Stream[string, int64] {
			grouped := b.Stream(in).TryFilter(o.pass).GroupBy(byValue)
			return byWindow(grouped.WindowedBy(streams.TumblingWindows(time.Second)).Count("counts", streams.FinalResults()))
		},
		left: []record{at("stuck", "shop", 0), at(other, "shop", 0), at(other, "shop", time.Minute)},
	}
}

// heldBy returns all that the instance's tasks say they wait for.
func (d *deployment) heldBy() (names []string) {
	for _, task := range d.Status().Tasks {
		names = append(names, task.HeldBy...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// wantHeldByRetrying waits until the status and the log name the one task whose record is stuck, and no other.
func (d *deployment) wantHeldByRetrying() {
	d.t.Helper()
	d.Until("the status to name the task that is stuck", func() bool {
		names := d.heldBy()
		return len(names) == 1 && slices.ContainsFunc(d.Status().Tasks, func(task streams.TaskStatus) bool {
			return task.ID.String() == names[0] && task.InputLag > 0 && task.Processed == 0 && len(task.HeldBy) == 0
		})
	})
	d.Until("the log to say so", func() bool { return d.Logged("upstream tasks are holding") })
}

func TestAJoinWaitsForAStuckTaskAndNamesItOnKafka(t *testing.T) {
	var o outage
	d := deploy(t, stuckCustomer(&o), streams.StallTimeout(2*time.Second))
	d.wantHeldByRetrying()
	apptest.Equal(t, d.results(), nil)

	o.over.Store(true)
	d.wantTotal(1)
	d.Until("nothing to be waited for", func() bool { return len(d.heldBy()) == 0 })
}

func TestAWindowWaitsForAStuckTaskAndNamesItOnKafka(t *testing.T) {
	var o outage
	d := deploy(t, stuckPartition(&o), streams.StallTimeout(2*time.Second))
	d.wantHeldByRetrying()
	apptest.Equal(t, d.results(), nil)

	o.over.Store(true)
	d.wantTotal(2)
	d.Until("nothing to be waited for", func() bool { return len(d.heldBy()) == 0 })
}

func TestMaxUpstreamWaitLetsAJoinGoOnWithoutAStuckTaskOnKafka(t *testing.T) {
	d := deploy(t, stuckCustomer(&outage{}), streams.MaxUpstreamWait(time.Second))
	d.Until("the order's result", func() bool { return len(d.results()) > 0 })
	apptest.Equal(t, d.results(), map[string]int64{"ann": 0})
	apptest.Equal(t, d.Logged("longer than MaxUpstreamWait"), true)
}

func TestMaxUpstreamWaitClosesAWindowWithoutAStuckTaskOnKafka(t *testing.T) {
	var o outage
	d := deploy(t, stuckPartition(&o), streams.MaxUpstreamWait(3*time.Second))
	d.wantTotal(1)

	o.over.Store(true)
	d.Until("the stuck record to be counted as late", func() bool { return dropped(d.Status().Counts) == 1 })
}

// The row is due before the order, and leaves its step only when a later one comes, at the end of a slow backlog.
func TestMaxUpstreamWaitDoesNotCutShortABacklogThatMovesOnKafka(t *testing.T) {
	const perSecond, others = 100, 700
	s := scenario{partitions: 1, right: []record{at("ann", "order", time.Minute)}}
	s.steps = func(b *streams.Builder, rows, orders streams.Topic[string, string]) streams.Stream[string, int64] {
		due := b.TimerStore[string]("due", streams.EventTime)
		delay := func(p *streams.ProcessorContext[string, string]) (streams.Processor[string, string], error) {
			timers := p.Timers(due, func(context.Context, string, time.Time) error { return p.Forward(record{Value: "row"}) })
			return func(_ context.Context, r record) error { return timers.Set(r.Key, r.Time.Add(time.Second)) }, nil
		}
		customers := b.Stream(rows).Filter(func(_, id string) bool { return id != "" }).SelectKey(byValue).Repartition("by-id")
		delayed := customers.ProcessValues("delay", delay, streams.Stores(due)).ToTable("rows")
		return b.Stream(orders).LeftJoinTable("orders", delayed, matched)
	}
	s.left = append(s.left, at("row", "ann", 0))
	for i := range others {
		s.left = append(s.left, at("other", "", time.Duration(i)*time.Second))
	}
	s.left = append(s.left, at("row", "bob", time.Hour))

	d := deploy(t, s, streams.InputRate(perSecond), streams.MaxUpstreamWait(4*time.Second))
	d.Until("the order's result", func() bool { return len(d.results()) > 0 })
	apptest.Equal(t, d.results(), map[string]int64{"ann": 1})
}

// openRow deploys a join of two users' topics. An order comes while its customer's row is in an open transaction.
func openRow(t *testing.T, options ...streams.Option) (d *deployment, producer *kgo.Client) {
	t.Helper()
	s := scenario{partitions: 1, left: []record{at("bob", "row", 0)}}
	s.steps = func(b *streams.Builder, customers, orders streams.Topic[string, string]) streams.Stream[string, int64] {
		return b.Stream(orders).LeftJoinTable("orders", b.Table("customers", customers), matched)
	}
	d = prepare(t, s)
	producer = kafkatest.Client(t, d.site.Brokers, kgo.TransactionalID(kafkatest.Name("other")), kgo.TransactionTimeout(2*time.Minute))
	apptest.Must(t, producer.BeginTransaction())
	apptest.Must(t, producer.ProduceSync(t.Context(), raw(d.left, at("ann", "row", time.Minute))).FirstErr())
	d.send(d.right, at("ann", "order", time.Hour))
	d.Instance = d.site.Start(d.topology, options...)
	return d, producer
}

func TestAJoinWaitsForAnOpenTransactionAndNamesItsPartitionOnKafka(t *testing.T) {
	for end, want := range map[kgo.TransactionEndTry]int64{kgo.TryCommit: 1, kgo.TryAbort: 0} {
		t.Run(fmt.Sprint("committed ", end), func(t *testing.T) {
			d, producer := openRow(t)
			d.Until("the status to name the partition", func() bool { return strings.Contains(fmt.Sprint(d.heldBy()), d.left) })
			apptest.Must(t, producer.EndTransaction(t.Context(), end))
			d.Until("the order's result", func() bool { return len(d.results()) > 0 })
			apptest.Equal(t, d.results(), map[string]int64{"ann": want})
			d.Until("nothing to be waited for", func() bool { return len(d.heldBy()) == 0 })
		})
	}
}

func TestMaxUpstreamWaitLetsAJoinGoOnWithoutAnOpenTransactionOnKafka(t *testing.T) {
	d, _ := openRow(t, streams.MaxUpstreamWait(time.Second))
	d.Until("the order's result", func() bool { return len(d.results()) > 0 })
	apptest.Equal(t, d.results(), map[string]int64{"ann": 0})
}

func TestTheStartWarnsOfResultsThatDependOnTimingOnKafka(t *testing.T) {
	type steps = func(b *streams.Builder, left, right streams.Topic[string, string]) streams.Stream[string, int64]
	for warning, steps := range map[string]steps{
		"is both written and read": func(b *streams.Builder, left, right streams.Topic[string, string]) streams.Stream[string, int64] {
			b.Stream(left).To(right)
			return byWindow(b.Stream(right).GroupByKey().WindowedBy(streams.TumblingWindows(time.Second)).Count("counts"))
		},
		"held rows of another": func(b *streams.Builder, left, right streams.Topic[string, string]) streams.Stream[string, int64] {
			rows := b.Table("rows", left)
			changes := rows.ToStream()
			held := changes.LeftJoin("pairs", changes, streams.JoinWithin(time.Minute),
				func(row string, _ streams.Optional[string]) string { return row })
			events := b.Stream(right)
			return events.LeftJoinTable("plain", rows, matched).Merge(events.LeftJoinTable("later", held.ToTable("held"), matched))
		},
		"its own input fills": func(b *streams.Builder, left, _ streams.Topic[string, string]) streams.Stream[string, int64] {
			events := b.Stream(left)
			return events.LeftJoinTable("lookup", events.SelectKey(byValue).ToTable("rows"), matched)
		},
	} {
		t.Run(warning, func(t *testing.T) {
			d := deploy(t, scenario{partitions: 1, steps: steps})
			d.Until("the start", func() bool { return d.Ready() == nil })
			apptest.Equal(t, d.Logged(warning), true)
		})
	}
	t.Run("and of nothing else", func(t *testing.T) {
		d := deploy(t, stuckCustomer(&outage{}))
		d.Until("the start", func() bool { return d.Ready() == nil })
		apptest.Equal(t, d.Logged("depend on timing"), false)
	})
}
