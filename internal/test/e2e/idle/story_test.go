package idle_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 6, "the number of seeds")
)

const (
	joinWindow = 10 * time.Second
	period     = time.Minute
	shops      = 4
)

func text(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

func numbers(name string) streams.Topic[string, int64] {
	return streams.NewTopic(name, serde.String(), serde.Int64())
}

func midnight() time.Time { return time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC) }

func afterMidnight(seconds int) time.Time {
	return midnight().Add(time.Duration(seconds) * time.Second)
}

// entry is an order or a payment, with the value "KIND ID SHOP".
type entry struct {
	topic, value string
	partition    int32
	at           time.Time
}

// story is a topology, its input in order of time, and the results that must follow.
type story struct {
	random                *rand.Rand
	orders, payments, out string
	partitions            int32
	// used is how many of an input's partitions get records. The rest stay empty.
	used     int32
	leftJoin bool
	bursts   [][]entry
	want     map[string]int64
}

func newStory(seed uint64, prefix string) *story {
	random := rand.New(rand.NewPCG(seed, 0))
	s := &story{
		random: random, orders: prefix + "orders", payments: prefix + "payments", out: prefix + "sales",
		partitions: 2 + random.Int32N(3), leftJoin: seed%2 == 0, want: map[string]int64{},
	}
	s.used = 1 + random.Int32N(s.partitions)
	if seed%3 == 0 {
		s.payments = s.orders
	}
	now, id := midnight(), 0
	for range 3 + random.IntN(6) {
		var burst []entry
		for range 1 + random.IntN(4) {
			now = now.Add(time.Duration(1+random.IntN(60)) * time.Second)
			id += 1
			shop, paid := random.IntN(shops), random.IntN(4) > 0
			burst = append(burst, s.sale(id, shop, now, paid)...)
			if paid || s.leftJoin {
				s.want[result(fmt.Sprint(shop), now.Truncate(period))]++
			}
		}
		s.bursts = append(s.bursts, burst)
	}
	// A task's clock goes no further than its own records, so each shop gets a late sale.
	var closing []entry
	for shop := range shops {
		closing = append(closing, s.sale(id+1+shop, shop, now.Add(time.Hour), true)...)
	}
	s.bursts = append(s.bursts, closing)
	return s
}

func (s *story) sale(id, shop int, at time.Time, paid bool) []entry {
	entries := []entry{{topic: s.orders, value: fmt.Sprint("order ", id, " ", shop), partition: s.random.Int32N(s.used), at: at}}
	if paid {
		entries = append(entries, entry{
			topic:     s.payments,
			value:     fmt.Sprint("payment ", id, " ", shop),
			partition: s.random.Int32N(s.used),
			at:        at,
		})
	}
	return entries
}

func result(shop string, start time.Time) string { return shop + " " + start.UTC().Format("15:04") }

func field(index int) func(_, value string) string {
	return func(_, value string) string { return strings.Fields(value)[index] }
}

// topology repartitions by id, joins, repartitions by shop, and counts in windows.
func (s *story) topology(t *testing.T) *streams.Topology {
	b := streams.NewBuilder()
	byID := func(in streams.Stream[string, string], kind string) streams.Stream[string, string] {
		return in.Filter(func(_, value string) bool { return strings.HasPrefix(value, kind) }).SelectKey(field(1))
	}
	orders := b.Stream(text(s.orders))
	payments := orders
	if s.payments != s.orders {
		payments = b.Stream(text(s.payments))
	}
	orders, payments = byID(orders, "order"), byID(payments, "payment")
	var sales streams.Stream[string, string]
	if s.leftJoin {
		sales = orders.LeftJoin("paid", payments, streams.JoinWithin(joinWindow), func(order string, _ streams.Optional[string]) string {
			return order
		})
	} else {
		sales = orders.Join("paid", payments, streams.JoinWithin(joinWindow), func(order, _ string) string { return order })
	}
	sales.GroupBy(field(2)).WindowedBy(streams.TumblingWindows(period)).Count("sales", streams.FinalResults()).
		Map(func(w streams.Windowed[string], count int64) (string, int64) { return result(w.Key, w.Start), count }).To(numbers(s.out))
	topology, err := b.Build()
	apptest.Must(t, err)
	return topology
}

func eachSeed(t *testing.T, times uint64, play func(t *testing.T, seed uint64)) {
	for seed := *firstSeed; seed < *firstSeed+times**seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { play(t, seed) })
	}
}
