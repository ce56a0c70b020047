// Package bench measures Millrace beside Kafka Streams on one real broker.
// docs/internals/benchmarks.md gives the method.
//
// Only its own command calls it.
package bench

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strconv"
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
	// Restores starts the application with its table committed, and an empty disk.
	Restores bool
	// Variants are the ways in which Kafka Streams can run it, beginning with one that is not very slow.
	Variants []string
	// Fill writes the input, and says what output it must give.
	Fill func(*input)
}

const (
	partitions     = 4
	budgetMiB      = 256
	smallBudgetMiB = 32
	keys           = 100_000
	// restoredRows of 1,000 bytes make 1 GiB.
	restoredRows = 1_100_000
)

// The variants of Kafka Streams. It never caches a stream join, and a cache has no part in a restore.
// A transactional store spares a rebuild from the changelog, which one in memory needs anyway.
var (
	uncached         = []string{"rocksdb", "rocksdb+transactional"}
	onDisk           = []string{"rocksdb+cache", "rocksdb+cache+transactional", "rocksdb", "rocksdb+transactional"}
	anywhere         = append(slices.Clone(onDisk), "in-memory+cache", "in-memory")
	uncachedAnywhere = append(slices.Clone(uncached), "in-memory")
)

// Workloads returns those that every system runs. Scale multiplies their sizes. Windows
// and the long join keep their span of event time, so they expire at any scale.
func Workloads(scale float64) []Workload {
	n := func(count int) int { return max(1, int(float64(count)*scale)) }
	all := []Workload{
		{Name: "copy", Topology: "copy", Fill: copies(n(3_000_000))},
		counting("count", n(1_500_000), keys),
		{
			Name: "count-large", Topology: "count", Table: true, BudgetMiB: smallBudgetMiB, Variants: onDisk,
			Fill: manyCounts(n(1_500_000), n(1_200_000)),
		},
		{Name: "window", Topology: "window", Table: true, Hops: 2, Variants: anywhere, Fill: orders(n(800_000), n(10_000))},
		{Name: "hopping", Topology: "hopping", Table: true, Variants: anywhere, Fill: hops(n(500_000), n(10_000))},
		{Name: "sliding", Topology: "sliding", Table: true, Variants: anywhere, Fill: slides(n(150_000), n(5000))},
		{Name: "session", Topology: "session", Table: true, Variants: anywhere, Fill: visits(n(300_000), n(keys), n(3000))},
		{Name: "table-join", Topology: "table-join", Variants: anywhere, Fill: lookups(n(1_500_000), n(keys), 100)},
		{Name: "stream-join", Topology: "stream-join", Variants: uncachedAnywhere, Fill: pairs(n(350_000))},
		{Name: "long-join", Topology: "long-join", BudgetMiB: smallBudgetMiB, Variants: uncached, Fill: distantPairs(n(200_000))},
		{Name: "restore", Topology: "table-join", Restores: true, Variants: uncached, Fill: restored(n(restoredRows), 1000)},
		{Name: "restore-small", Topology: "table-join", Restores: true, Variants: uncached, Fill: restored(n(3_000_000), 50)},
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
		for i := range in.part(records) {
			k, v := key(in.random.IntN(keys)), event(i)
			in.send(in.main, k, v, 0)
			in.want.add([]byte(k), []byte(v))
		}
	}
}

func counting(name string, records, keys int) Workload {
	return Workload{Name: name, Topology: "count", Table: true, Variants: anywhere, Fill: func(in *input) {
		counts := make([]uint64, keys)
		for i := range in.part(records) {
			k := in.random.IntN(keys)
			counts[k]++
			in.send(in.main, key(k), event(i), 0)
		}
		in.wantCounts(counts, key)
	}}.withDefaults()
}

func encodeCount(count uint64) []byte { return binary.BigEndian.AppendUint64(nil, count) }

func (in *input) wantCounts(counts []uint64, name func(int) string) {
	for k, count := range counts {
		if count > 0 {
			in.want.add([]byte(name(k)), encodeCount(count))
		}
	}
}

// manyCounts has keys of 100 bytes, so that a row with its count and time takes 116.
// Each key comes at least once, and the repeats are spread evenly.
func manyCounts(records, keys int) func(*input) {
	name := func(k int) string { return text(k, 100) }
	return func(in *input) {
		counts, seen := make([]uint64, keys), 0
		for i := range in.part(records) {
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
