package eventtime_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

type record = streams.Record[string, string]

var midnight = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

// Joins need both sides to have one serde value.
var textSerde = serde.String()

func text(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, textSerde, textSerde)
}

func numbers(name string) streams.Topic[string, int64] {
	return streams.NewTopic(name, textSerde, serde.Int64())
}

func at(key, value string, afterMidnight time.Duration) record {
	return record{Key: key, Value: value, Time: midnight.Add(afterMidnight)}
}

// scenario is a topology and its input. It reads one topic or two, and writes numbers.
type scenario struct {
	partitions  int
	steps       func(b *streams.Builder, left, right streams.Topic[string, string]) streams.Stream[string, int64]
	left, right []record
}

func (s scenario) topology(t *testing.T, left, right, out string) *streams.Topology {
	t.Helper()
	b := streams.NewBuilder()
	s.steps(b, text(left), text(right)).To(numbers(out))
	topology, err := b.Build()
	apptest.Must(t, err)
	return topology
}

// byWindow gives each key's window a key of its own, so that the last value of each is its count.
func byWindow(counts streams.WindowedTable[string, int64]) streams.Stream[string, int64] {
	return counts.Map(func(w streams.Windowed[string], count int64) (string, int64) {
		return fmt.Sprint(w.Key, " ", w.Start.Sub(midnight)), count
	})
}

func byValue(_, value string) string { return value }

// keyIn returns a key that producers put in the given partition.
func keyIn(partition, partitions int) string {
	partitioner := kgo.StickyKeyPartitioner(nil).ForTopic("")
	for i := 0; ; i++ {
		if key := fmt.Sprint("key-", i); partitioner.Partition(&kgo.Record{Key: []byte(key)}, partitions) == partition {
			return key
		}
	}
}

// rekeyedCustomers has 100,000 customers who get their id as their key, and 100 orders an hour later. Each match gives a 1.
func rekeyedCustomers() scenario {
	s := scenario{partitions: 4}
	s.steps = func(b *streams.Builder, customers, orders streams.Topic[string, string]) streams.Stream[string, int64] {
		byID := b.Stream(customers).Map(func(row, id string) (string, string) { return id, row }).ToTable("customers")
		return b.Stream(orders).LeftJoinTable("orders", byID, func(_ string, customer streams.Optional[string]) int64 {
			if customer.Or("") == "" {
				return 0
			}
			return 1
		})
	}
	for i := range 100_000 {
		s.left = append(s.left, at(fmt.Sprint("row-", i), fmt.Sprint("customer-", i), time.Duration(i)*time.Millisecond))
	}
	for i := range 100 {
		s.right = append(s.right, at(fmt.Sprint("customer-", 1000*i+999), "order", time.Hour+time.Duration(i)*time.Second))
	}
	return s
}

// foreignKeyRows has 3,000 orders, one a minute, which are counted by the hour and by their customer's region.
func foreignKeyRows() scenario {
	const customers = 20
	s := scenario{partitions: 4}
	s.steps = func(b *streams.Builder, orders, regions streams.Topic[string, string]) streams.Stream[string, int64] {
		joined := b.Table("orders", orders).JoinForeign("with-region", b.Table("regions", regions),
			func(_, customer string) (string, bool) { return customer, true },
			func(_, region string) string { return region })
		return byWindow(joined.ToStream().GroupBy(byValue).WindowedBy(streams.TumblingWindows(time.Hour)).Count("hourly"))
	}
	for i := range customers {
		s.right = append(s.right, at(fmt.Sprint("customer-", i), fmt.Sprint("region-", i%5), 0))
	}
	for i := range 3000 {
		s.left = append(s.left, at(fmt.Sprint("order-", i), fmt.Sprint("customer-", i%customers), time.Duration(1+i)*time.Minute))
	}
	return s
}

// unpaidOrder has an order at 10 s that is never paid, and one at 2 min that is. Another at 20 min ends the wait for the first.
func unpaidOrder() scenario {
	return scenario{
		partitions: 1,
		steps: func(b *streams.Builder, orders, payments streams.Topic[string, string]) streams.Stream[string, int64] {
			joined := b.Stream(orders).LeftJoin("paid", b.Stream(payments), streams.JoinWithin(5*time.Minute),
				func(order string, _ streams.Optional[string]) string { return order })
			return byWindow(joined.GroupByKey().WindowedBy(streams.TumblingWindows(time.Minute)).Count("orders"))
		},
		left:  []record{at("unpaid", "order", 10*time.Second), at("paid", "order", 2*time.Minute), at("later", "order", 20*time.Minute)},
		right: []record{at("paid", "payment", 2*time.Minute), at("later", "payment", 20*time.Minute)},
	}
}

// quietKeys has eight keys with one record each, in the first of their 1 s windows. See busyRound for the rest of the input.
func quietKeys(partitions int) scenario {
	s := scenario{partitions: partitions}
	s.steps = func(b *streams.Builder, in, _ streams.Topic[string, string]) streams.Stream[string, int64] {
		counts := b.Stream(in).GroupBy(byValue).WindowedBy(streams.TumblingWindows(time.Second)).Count("counts", streams.FinalResults())
		return byWindow(counts).Filter(func(window string, _ int64) bool { return !strings.HasPrefix(window, "busy") })
	}
	for i := range 8 {
		s.left = append(s.left, at(fmt.Sprint("event-", i), fmt.Sprint("quiet-", i), time.Duration(i)*time.Millisecond))
	}
	return s
}

// busyRound returns a record for each input partition, all of which are grouped under one key. Rounds are 100 ms apart.
func busyRound(round, partitions int) (records []record) {
	for partition := range partitions {
		records = append(records, at(keyIn(partition, partitions), "busy", time.Duration(1+round)*100*time.Millisecond))
	}
	return records
}

// shiftedRecords has 1,800 records, one a second, whose times a step moves before they are counted by the minute.
// The last of each partition, ten minutes later, are in no window that closes.
func shiftedRecords(by time.Duration) scenario {
	s := scenario{partitions: 4}
	s.steps = func(b *streams.Builder, in, _ streams.Topic[string, string]) streams.Stream[string, int64] {
		shifted := b.Stream(in).MapRecordValues(func(_ context.Context, r record) (record, error) {
			r.Time = r.Time.Add(by)
			return r, nil
		})
		return byWindow(shifted.GroupBy(byValue).WindowedBy(streams.TumblingWindows(time.Minute)).Count("counts", streams.FinalResults()))
	}
	for i := range 1800 {
		s.left = append(s.left, at(fmt.Sprint("event-", i), fmt.Sprint("group-", i%10), time.Duration(i)*time.Second))
	}
	for partition := range s.partitions {
		for group := range 10 {
			s.left = append(s.left, at(keyIn(partition, s.partitions), fmt.Sprint("group-", group), 40*time.Minute))
		}
	}
	return s
}

// countsBySecond counts each value's records in 1 s windows, behind a repartition topic. It has no input of its own.
func countsBySecond() scenario {
	return scenario{partitions: 2, steps: func(b *streams.Builder, in, _ streams.Topic[string, string]) streams.Stream[string, int64] {
		return byWindow(b.Stream(in).GroupBy(byValue).WindowedBy(streams.TumblingWindows(time.Second)).Count("counts"))
	}}
}

func total(counts map[string]int64) (sum int64) {
	for _, count := range counts {
		sum += count
	}
	return sum
}

func dropped(counts streams.Counts) (sum int64) {
	for _, drop := range counts.Dropped {
		sum += drop.Count
	}
	return sum
}
