// Package queries has the 23 queries of the Nexmark benchmark, written with Millrace's public API.
//
//	stateless.go   q0, q1, q2, q10, q14, q21, q22   filters and maps
//	joins.go       q3, q13, q20                     look-ups that wait, and a global table
//	winners.go     q4, q6, q9                       a cogroup, and regrouped tables
//	windows.go     q5, q7, q8, q11, q12             final results of windows and sessions
//	aggregates.go  q17, q18, q19                    combined aggregates and a ranking
//	distinct.go    q15, q16                         exact distinct counts under hot keys
//
// The input has no keys, so every query with state sends its records through a repartition topic.
// That is most of what it costs. So each query first drops the records and fields that it does not
// need, combines what it can, and sends the rest in the binary form of compact.go.
package queries

import (
	"fmt"
	"time"

	"github.com/millrace/millrace/examples/nexmark/events"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// Topics names a query's topics, which must exist.
type Topics struct {
	// Events has an [events.Event] in JSON in each record, no keys, and the events' times as timestamps.
	Events string
	// Side has each [events.SideRow] in JSON, with its key in decimal. Only q13 reads it.
	Side string
	// Results gets JSON or, from q10, lines of CSV.
	Results string
}

var all = []func(*streams.Builder, Topics){
	q0, q1, q2, q3, q4, q5, q6, q7, q8, q9, q10, q11, q12, q13, q14, q15, q16, q17, q18, q19, q20, q21, q22,
}

// Names returns "q0" to "q22".
func Names() (names []string) {
	for i := range all {
		names = append(names, fmt.Sprint("q", i))
	}
	return names
}

// Build returns the topology of the named query.
func Build(name string, topics Topics) (*streams.Topology, error) {
	for i, known := range Names() {
		if name == known {
			b := streams.NewBuilder()
			all[i](b, topics)
			return b.Build()
		}
	}
	return nil, fmt.Errorf("there is no query %q: use q0 to q%d", name, len(all)-1)
}

// event is an [events.Event] whose bid is decoded as a B. The JSON serde passes over the members
// that B lacks, so a query pays only for the strings that it reads.
type event[B any] struct {
	Type    events.Type     `json:"event_type"`
	Person  *events.Person  `json:"person"`
	Auction *events.Auction `json:"auction"`
	Bid     B               `json:"bid"`
}

// offer is the numbers of a bid.
type offer struct {
	Auction  int64 `json:"auction"`
	Bidder   int64 `json:"bidder"`
	Price    int64 `json:"price"`
	DateTime int64 `json:"dateTime"`
	Seq      int64 `json:"seq"`
}

// bidRow is a bid with no channel and no URL.
type bidRow struct {
	Auction  int64  `json:"auction"`
	Bidder   int64  `json:"bidder"`
	Price    int64  `json:"price"`
	DateTime int64  `json:"dateTime"`
	Extra    string `json:"extra"`
}

func read[B any](b *streams.Builder, t Topics) streams.Stream[string, event[B]] {
	return b.Stream(streams.NewTopic(t.Events, serde.String(), serde.JSON[event[B]]()))
}

func bidsOf[B any](in streams.Stream[string, event[B]]) streams.Stream[string, B] {
	return in.Filter(func(_ string, e event[B]) bool { return e.Type == events.NewBid }).
		MapValues(func(e event[B]) B { return e.Bid })
}

// bidEvent is an [event] for the queries that read no person and no auction.
type bidEvent[B any] struct {
	Type events.Type `json:"event_type"`
	Bid  B           `json:"bid"`
}

func readBids[B any](b *streams.Builder, t Topics) streams.Stream[string, B] {
	return b.Stream(streams.NewTopic(t.Events, serde.String(), serde.JSON[bidEvent[B]]())).
		Filter(func(_ string, e bidEvent[B]) bool { return e.Type == events.NewBid }).
		MapValues(func(e bidEvent[B]) B { return e.Bid })
}

// auctionsOf gives the auctions, keyed by id.
func auctionsOf[B any](in streams.Stream[string, event[B]]) streams.Stream[int64, events.Auction] {
	return in.Filter(func(_ string, e event[B]) bool { return e.Type == events.NewAuction }).
		Map(func(_ string, e event[B]) (int64, events.Auction) { return e.Auction.ID, *e.Auction })
}

// personsOf gives the persons, keyed by id.
func personsOf[B any](in streams.Stream[string, event[B]]) streams.Stream[int64, events.Person] {
	return in.Filter(func(_ string, e event[B]) bool { return e.Type == events.NewPerson }).
		Map(func(_ string, e event[B]) (int64, events.Person) { return e.Person.ID, *e.Person })
}

func write[K, V any](results streams.Stream[K, V], t Topics) {
	results.To(streams.NewTopic(t.Results, serde.JSON[K](), serde.JSON[V]()))
}

func utc(millis int64) time.Time { return time.UnixMilli(millis).UTC() }

// day is a number of days since the Unix epoch, in UTC.
type day = int64

const millisInDay = int64(24 * time.Hour / time.Millisecond)

func dayOf(millis int64) day { return millis / millisInDay }

func formatDay(d day) string { return utc(d * millisInDay).Format(time.DateOnly) }

const minuteLayout = "15:04"

// bands is the number of price bands: low, middle and high.
const bands = 3

func bandOf(price int64) int {
	switch {
	case price < 10_000:
		return 0
	case price < 1_000_000:
		return 1
	default:
		return 2
	}
}
