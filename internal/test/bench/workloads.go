// Package bench measures Millrace beside Kafka Streams on one real broker.
// docs/performance.md gives the method.
//
// Only its own command calls it.
package bench

import (
	"encoding/binary"
	"encoding/json/v2"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/millrace/millrace/internal/test/bench/subject"
)

// Workload is a topology with its input.
type Workload struct {
	Name, Topology string
	Partitions     int32
	BudgetMiB      int
	// Hops is how many times a record is read: twice if it is repartitioned.
	Hops int64
	// Table says that only each key's last output counts.
	Table bool
	// Restores keeps the application between runs, and takes away its disk.
	Restores bool
	// Fill writes the input, and says what output it must give.
	Fill func(*input)
}

const (
	partitions = 4
	budgetMiB  = 256
	keys       = 100_000
)

// Workloads returns those that every system runs. Scale multiplies their sizes.
func Workloads(scale float64) []Workload {
	n := func(count int) int { return max(1, int(float64(count)*scale)) }
	all := []Workload{
		{Name: "copy", Topology: "copy", Fill: copies(n(3_000_000))},
		counting("count", n(1_500_000), keys),
		{Name: "count-large", Topology: "count", Table: true, BudgetMiB: 32, Fill: manyCounts(n(1_500_000), n(1_200_000))},
		{Name: "window", Topology: "window", Table: true, Hops: 2, Fill: orders(n(800_000))},
		{Name: "table-join", Topology: "table-join", Fill: lookups(n(1_500_000), n(keys), 100)},
		{Name: "stream-join", Topology: "stream-join", Fill: pairs(n(350_000))},
		{Name: "restore", Topology: "table-join", Restores: true, Fill: lookups(0, n(1_100_000), 1000)},
	}
	for i := range all {
		all[i] = all[i].withDefaults()
	}
	return all
}

func (w Workload) withDefaults() Workload {
	if w.Partitions == 0 {
		w.Partitions = partitions
	}
	if w.BudgetMiB == 0 {
		w.BudgetMiB = budgetMiB
	}
	w.Hops = max(w.Hops, 1)
	return w
}

func key(i int) string { return "key-" + strconv.Itoa(i) }

// text returns letters that do not compress, and are the same for the same seed.
func text(seed, size int) string {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	data, random := make([]byte, size), rand.NewPCG(uint64(seed), 1)
	var bits uint64
	for i := range data {
		if i%10 == 0 {
			bits = random.Uint64()
		}
		data[i] = letters[bits%64]
		bits /= 64
	}
	return string(data)
}

// event returns a value of 100 bytes, half of which compress.
func event(i int) string { return text(i, 50) + "..........,,,,,,,,,,;;;;;;;;;;::::::::::__________" }

func copies(records int) func(*input) {
	return func(in *input) {
		for i := range records {
			k, v := key(in.random.IntN(keys)), event(i)
			in.send(in.main, k, v, 0)
			in.want.add([]byte(k), []byte(v))
		}
	}
}

func counting(name string, records, keys int) Workload {
	return Workload{Name: name, Topology: "count", Table: true, Fill: func(in *input) {
		counts := make([]uint64, keys)
		for i := range records {
			k := in.random.IntN(keys)
			counts[k]++
			in.send(in.main, key(k), event(i), 0)
		}
		in.wantCounts(counts, key)
	}}.withDefaults()
}

func (in *input) wantCounts(counts []uint64, name func(int) string) {
	for k, count := range counts {
		if count > 0 {
			in.want.add([]byte(name(k)), binary.BigEndian.AppendUint64(nil, count))
		}
	}
}

// manyCounts has keys of 100 bytes, so that a row with its count and time takes 116.
// Each key comes at least once, and the repeats are spread evenly.
func manyCounts(records, keys int) func(*input) {
	name := func(k int) string { return text(k, 100) }
	return func(in *input) {
		counts, seen := make([]uint64, keys), 0
		for i := range records {
			k := seen
			if seen*records > i*keys {
				k = in.random.IntN(seen)
			} else {
				seen++
			}
			counts[k]++
			in.send(in.main, name(k), "1", 0)
		}
		in.wantCounts(counts, name)
	}
}

// hotKey gives half of all records one value, by which the topology regroups them.
func hotKey(records, others int) func(*input) {
	return func(in *input) {
		counts := make([]uint64, others+1)
		for i := range records {
			k := in.random.IntN(2) * (1 + in.random.IntN(others))
			counts[k]++
			in.send(in.main, key(i), key(k), 0)
		}
		in.wantCounts(counts, key)
	}
}

// orders spreads orders from 10,000 customers over ten windows.
func orders(records int) func(*input) {
	return func(in *input) {
		totals := map[string]subject.Sales{}
		for i := range records {
			o := subject.Order{
				ID: text(i, 22), Customer: fmt.Sprint("customer-", in.random.IntN(10_000)),
				Product:  fmt.Sprint("product-", in.random.IntN(1000)),
				Quantity: 1 + in.random.Int64N(5), Cents: in.random.Int64N(100_000),
			}
			at := 10 * subject.Window / time.Duration(records) * time.Duration(i)
			in.send(in.main, o.ID, string(marshal(o)), at)
			window := string(binary.BigEndian.AppendUint64([]byte(o.Customer), uint64(in.epoch.Add(at).
				Truncate(subject.Window).UnixMilli())))
			totals[window] = totals[window].Add(o)
		}
		for window, sales := range totals {
			in.want.add([]byte(window), marshal(sales))
		}
	}
}

func marshal[T subject.Order | subject.Sales](value T) []byte {
	data, _ := json.Marshal(value) // Numbers and ASCII cannot fail.
	return data
}

// lookups fills a table, and then a stream that is joined with it.
func lookups(records, rows, rowSize int) func(*input) {
	return func(in *input) {
		for k := range rows {
			in.send(in.other, key(k), text(k, rowSize), 0)
		}
		in.look = func(count int) {
			for i := range count {
				k, v := in.random.IntN(rows), event(i)
				in.send(in.main, key(k), v, time.Second)
				in.want.add([]byte(key(k)), []byte(subject.Pair(v, text(k, rowSize))))
			}
		}
		in.look(records)
	}
}

// pairs sends a record every millisecond on each side. Its one partner is up to a second later.
func pairs(count int) func(*input) {
	const shuffled = 1000
	return func(in *input) {
		name := func(k int) string { return text(k, 22) }
		for first := 0; first < count; first += shuffled {
			for i, j := range in.random.Perm(min(shuffled, count-first)) {
				left, right, at := first+i, first+j, time.Duration(first+i)*time.Millisecond
				in.send(in.main, name(left), event(left), at)
				in.send(in.other, name(right), event(count+right), at+time.Second)
				in.want.add([]byte(name(left)), []byte(subject.Pair(event(left), event(count+left))))
			}
		}
	}
}
