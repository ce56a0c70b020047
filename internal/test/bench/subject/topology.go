package subject

import (
	"fmt"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// Order is the input of the window topology.
type Order struct {
	ID       string `json:"id"`
	Customer string `json:"customer"`
	Product  string `json:"product"`
	Quantity int64  `json:"quantity"`
	Cents    int64  `json:"cents"`
}

// Sales is its accumulator.
type Sales struct {
	Orders int64 `json:"orders"`
	Cents  int64 `json:"cents"`
}

// Add returns the sales with one more order.
func (s Sales) Add(o Order) Sales {
	return Sales{Orders: s.Orders + 1, Cents: s.Cents + o.Quantity*o.Cents}
}

// Pair is the joiner of all joins.
func Pair(left, right string) string { return left + "|" + right }

// Build returns the job's topology.
func (j Job) Build() (*streams.Topology, error) {
	text := func(name string) streams.Topic[string, string] {
		return streams.NewTopic(name, serde.String(), serde.String())
	}
	counts := streams.NewTopic(j.Out, serde.String(), serde.Int64())
	b := streams.NewBuilder()
	countIn := func(windows streams.Windows) {
		b.Stream(text(j.In)).GroupByKey().WindowedBy(windows).Count("counts").
			To(streams.NewTopic(j.Out, streams.WindowedSerde(serde.String(), windows), serde.Int64()))
	}
	joinWithin := func(window time.Duration) {
		b.Stream(text(j.In)).Join("pairs", b.Stream(text(j.Other)), streams.JoinWithin(window).WithGrace(JoinGrace), Pair).To(text(j.Out))
	}
	switch j.Topology {
	case "copy":
		b.Stream(text(j.In)).To(text(j.Out))
	case "count":
		b.Stream(text(j.In)).GroupByKey().Count("counts").ToStream().To(counts)
	case "regroup":
		var options []streams.StepOption
		if j.Variant == Combined {
			options = append(options, streams.Combine())
		}
		b.Stream(text(j.In)).GroupBy(func(_, value string) string { return value }).Count("counts", options...).ToStream().To(counts)
	case "window":
		windows, sales := streams.TumblingWindows(Window).WithGrace(Grace), serde.JSON[Sales]()
		b.Stream(streams.NewTopic(j.In, serde.String(), serde.JSON[Order]())).
			GroupBy(func(_ string, o Order) string { return o.Customer }).
			WindowedBy(windows).
			Aggregate("sales", func() Sales {
				return Sales{}
			}, func(_ string, o Order, s Sales) Sales { return s.Add(o) }, streams.ValueSerde(sales)).
			To(streams.NewTopic(j.Out, streams.WindowedSerde(serde.String(), windows), sales))
	case "hopping":
		countIn(streams.HoppingWindows(Window, Advance).WithGrace(Grace))
	case "sliding":
		countIn(streams.SlidingWindows(Window).WithGrace(Grace))
	case "session":
		b.Stream(text(j.In)).GroupByKey().SessionedBy(streams.SessionWindows(Gap).WithGrace(Grace)).Count("counts").
			To(streams.NewTopic(j.Out, streams.SessionSerde(serde.String()), serde.Int64()))
	case "table-join":
		b.Stream(text(j.In)).JoinTable("lookup", b.Table("rows", text(j.Other)), Pair).To(text(j.Out))
	case "rewrite":
		// The broker's cleaner would take its share of the machine in some phases, and not in others.
		uncompacted := streams.ChangelogConfig("min.compaction.lag.ms", "3600000")
		b.Stream(text(j.In)).GroupByKey().
			Aggregate("rows", func() string { return "" }, rewrite, streams.ValueSerde(serde.String()), uncompacted)
	case "stream-join":
		joinWithin(JoinWindow)
	case "long-join":
		joinWithin(LongJoinWindow)
	default:
		return nil, fmt.Errorf("there is no topology %q", j.Topology)
	}
	return b.Build()
}
