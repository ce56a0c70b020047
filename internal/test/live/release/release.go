// Package release is the application that `make live` keeps changing: the series of its releases, and the topology of each.
package release

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

const (
	// Input is the topic of payments.
	Input = "payments"
	// InputPartitions is its size.
	InputPartitions = 4
	// Grace is that of every window.
	Grace = 500 * time.Millisecond
)

// Payment is a record of the input.
type Payment struct {
	ID            int64
	Account, Shop string
	Amount        int64
}

// Tally is what every aggregate keeps.
type Tally struct {
	Count, Sum int64
	// Last is the payment that was added last.
	Last int64
}

// Add returns the tally with one more payment.
func (t Tally) Add(p Payment) Tally {
	return Tally{Count: t.Count + 1, Sum: t.Sum + p.Amount, Last: p.ID}
}

// Result is a value of an output topic. It names the release that wrote it, which no store holds.
type Result struct {
	Tally   Tally
	Release int
}

// Change is how a release differs from the one before.
type Change string

// The changes, which the releases make in turn.
const (
	AddStore     Change = "adds a store"
	Rescale      Change = "changes the number of internal partitions"
	ChangeWindow Change = "changes the window"
)

// Release is one version of the application. It has a balance for each account, of which it emits every update;
// final windows for each shop, behind a second repartition; and a total for each shop in every added store.
type Release struct {
	Number     int
	Change     Change
	Partitions int
	// WindowSeconds is the size of the tumbling windows.
	WindowSeconds int
	// Added names the stores that the first release does not have.
	Added []string
}

// First returns the release that starts a run.
func First() Release { return Release{Partitions: 4, WindowSeconds: 2} }

// Next returns the release that takes over from r.
func (r Release) Next() Release {
	next := r
	next.Number++
	next.Change = []Change{AddStore, Rescale, ChangeWindow}[r.Number%3]
	switch next.Change {
	case AddStore:
		next.Added = append(slices.Clone(r.Added), fmt.Sprint("totals-", next.Number))
	case Rescale:
		next.Partitions = map[int]int{4: 6, 6: 4}[r.Partitions]
	case ChangeWindow:
		next.WindowSeconds++
		// It starts from no savepoint, so it may leave stores out. That keeps the number of tasks bounded.
		next.Added = r.Added[len(r.Added)-1:]
	}
	return next
}

// ID is the release's application id.
func (r Release) ID() string { return fmt.Sprint("release", r.Number) }

// Window is the size of the release's windows.
func (r Release) Window() time.Duration { return time.Duration(r.WindowSeconds) * time.Second }

// These start the keys of the output, which is one topic. The name of an added store starts the keys of its rows.
const (
	Balances = "balances"
	Sales    = "sales"
)

// Key returns the key in the output of a step's row.
func Key(step, row string) string { return step + " " + row }

// WindowRow names a shop's window.
func WindowRow(shop string, start time.Time, size time.Duration) string {
	return fmt.Sprintf("%s@%d+%v", shop, start.UnixMilli(), size)
}

// Topology returns the release's topology, with all its results going to one topic.
func (r Release) Topology(output string) (*streams.Topology, error) {
	payments := serde.JSON[Payment]()
	tallies := streams.ValueSerde(serde.JSON[Tally]())
	keys := streams.KeySerde(serde.String())
	size := streams.Partitions(r.Partitions)
	empty := func() Tally { return Tally{} }
	add := func(_ string, p Payment, t Tally) Tally { return t.Add(p) }
	account := func(_ string, p Payment) string { return p.Account }
	shop := func(_ string, p Payment) string { return p.Shop }

	b := streams.NewBuilder()
	input := b.Stream(streams.NewTopic(Input, serde.String(), payments))
	byAccount := input.SelectKey(account).Repartition("by-account", keys, size)
	byAccount.GroupByKey().
		Aggregate(Balances, empty, add, tallies, streams.EmitEveryUpdate()).
		ToStream().To(r.topic(output, Balances))
	byAccount.SelectKey(shop).Repartition("by-shop", keys, size).GroupByKey().
		WindowedBy(streams.TumblingWindows(r.Window()).WithGrace(Grace)).
		Aggregate(Sales, empty, add, tallies, streams.FinalResults()).
		Map(func(w streams.Windowed[string], t Tally) (string, Tally) {
			return WindowRow(w.Key, w.Start, r.Window()), t
		}).
		To(r.topic(output, Sales))
	for _, store := range r.Added {
		// A repartition of its own makes the store start exactly at the input offsets of the savepoint that lacks it.
		input.SelectKey(shop).Repartition("for-"+store, keys, size).GroupByKey().
			Aggregate(store, empty, add, tallies).
			ToStream().To(r.topic(output, store))
	}
	return b.Build()
}

func (r Release) topic(name, step string) streams.Topic[string, Tally] {
	keys := serde.Convert(serde.String(),
		func(key string) (string, error) { return strings.TrimPrefix(key, Key(step, "")), nil },
		func(row string) (string, error) { return Key(step, row), nil })
	values := serde.Convert(serde.JSON[Result](),
		func(result Result) (Tally, error) { return result.Tally, nil },
		func(t Tally) (Result, error) { return Result{Tally: t, Release: r.Number}, nil })
	return streams.NewTopic(name, keys, values)
}
