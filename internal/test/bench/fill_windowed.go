package bench

import (
	"encoding/binary"
	"encoding/json/v2"
	"slices"
	"strconv"
	"time"

	"github.com/millrace/millrace/internal/test/bench/subject"
)

const (
	// span is the event time that a windowed workload covers.
	span = 10 * subject.Window
	// disorder is how far out of order a record can be. It is within the grace period, so none is late.
	disorder = 2 * time.Second
)

// eventTime dates one of some records that arrive evenly over the span. One in ten is out of order.
func (in *input) eventTime(i, records int) time.Duration {
	at := span / time.Duration(records) * time.Duration(i)
	if in.random.IntN(10) == 0 {
		at -= in.upTo(disorder)
	}
	return max(at, 0).Truncate(time.Millisecond)
}

// windowKey is Java's: the key, and then a window's start, or a session's end and start.
func (in *input) windowKey(key string, bounds ...time.Duration) []byte {
	data := []byte(key)
	for _, bound := range bounds {
		data = binary.BigEndian.AppendUint64(data, uint64(in.epoch.Add(bound).UnixMilli()))
	}
	return data
}

// window is one key's. The epoch is a whole hour, so windows are aligned to it.
type window struct {
	key   int
	start time.Duration
}

// orders are keyed by their ids and partitioned by their customers. Neither system knows that, so both
// repartition them, but each partition of that topic has one writer. With several, Kafka Streams would
// drop the records of whichever task fell behind the others, unless the grace period outlasted the input.
func orders(records, customers int) func(*input) {
	name := func(customer int) string { return "customer-" + strconv.Itoa(customer) }
	return func(in *input) {
		totals := map[window]subject.Sales{}
		for i := range in.part(records) {
			customer, at := in.random.IntN(customers), in.eventTime(i, records)
			o := subject.Order{
				ID: text(i, 22), Customer: name(customer), Product: "product-" + strconv.Itoa(in.random.IntN(1000)),
				Quantity: 1 + in.random.Int64N(5), Cents: in.random.Int64N(100_000),
			}
			in.sendBy(o.Customer, in.main, o.ID, string(marshal(o)), at)
			w := window{customer, at.Truncate(subject.Window)}
			totals[w] = totals[w].Add(o)
		}
		for w, sales := range totals {
			in.want.add(in.windowKey(name(w.key), w.start), marshal(sales))
		}
	}
}

func marshal[T subject.Order | subject.Sales](value T) []byte {
	data, _ := json.Marshal(value) // Numbers and ASCII cannot fail.
	return data
}

// sendEvents sends records of the keys that next picks, and returns each key's times in order.
func (in *input) sendEvents(records, keys int, next func() int) [][]time.Duration {
	times := make([][]time.Duration, keys)
	for i := range in.part(records) {
		k, at := next(), in.eventTime(i, records)
		in.send(in.main, key(k), event(i), at)
		times[k] = append(times[k], at)
	}
	for _, own := range times {
		slices.Sort(own)
	}
	return times
}

// countInWindows sends records of random keys, and wants the count of each window that holds any. The
// function starts names the windows that a record can open, and length is their size with the end left out.
func countInWindows(records, keys int, length time.Duration, starts func(at time.Duration) []time.Duration) func(*input) {
	return func(in *input) {
		for k, times := range in.sendEvents(records, keys, func() int { return in.random.IntN(keys) }) {
			var windows []time.Duration
			for _, at := range times {
				windows = append(windows, starts(at)...)
			}
			slices.Sort(windows)
			for _, start := range slices.Compact(windows) {
				first, _ := slices.BinarySearch(times, start)
				end, _ := slices.BinarySearch(times, start+length)
				if end > first {
					in.want.add(in.windowKey(key(k), start), encodeCount(uint64(end-first)))
				}
			}
		}
	}
}

func hops(records, keys int) func(*input) {
	return countInWindows(records, keys, subject.Window, func(at time.Duration) (starts []time.Duration) {
		for start := at.Truncate(subject.Advance); start+subject.Window > at; start -= subject.Advance {
			starts = append(starts, start)
		}
		return starts
	})
}

// slides wants the window that ends at each record, and the one that begins just after it. Both ends count.
func slides(records, keys int) func(*input) {
	return countInWindows(records, keys, subject.Window+time.Millisecond, func(at time.Duration) []time.Duration {
		return []time.Duration{at - subject.Window, at + time.Millisecond}
	})
}

// visits has some users online at a time. After one click in ten the user leaves, and another comes.
func visits(records, users, online int) func(*input) {
	return func(in *input) {
		visitors := in.random.Perm(users)[:online]
		nextClick := func() int {
			i := in.random.IntN(online)
			user := visitors[i]
			if in.random.IntN(10) == 0 {
				visitors[i] = in.random.IntN(users)
			}
			return user
		}
		for user, times := range in.sendEvents(records, users, nextClick) {
			first := 0
			for last, at := range times {
				if last+1 == len(times) || times[last+1]-at > subject.Gap {
					in.want.add(in.windowKey(key(user), at, times[first]), encodeCount(uint64(last+1-first)))
					first = last + 1
				}
			}
		}
	}
}
