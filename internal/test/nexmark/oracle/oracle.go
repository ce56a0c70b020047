// Package oracle computes the results of the Nexmark queries as a batch, and checks a stream
// processor's output against them. It shares only the events with the queries that it checks.
package oracle

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/millrace/millrace/examples/nexmark/events"
)

// Batch is a whole input, in memory.
type Batch struct {
	persons  []*events.Person
	auctions []*events.Auction
	bids     []*events.Bid
	// end is the time of the last event.
	end int64
}

// Load generates an input.
func Load(in events.Input) *Batch { return LoadEvents(in.All()) }

// LoadEvents is [Load] for any events. They must be in order of time, and end with closing events.
func LoadEvents(all iter.Seq2[int32, events.Event]) *Batch {
	b := &Batch{}
	for _, e := range all {
		b.end = e.Time().UnixMilli()
		switch e.Type {
		case events.NewPerson:
			b.persons = append(b.persons, e.Person)
		case events.NewAuction:
			b.auctions = append(b.auctions, e.Auction)
		case events.NewBid:
			b.bids = append(b.bids, e.Bid)
		}
	}
	return b
}

// form is how the records of an output topic make up a result.
type form int

const (
	// appended records are one JSON row each.
	appended form = iota
	// updating records replace the rows of their key, with one JSON row, an array of them, or none.
	updating
	// lines are one CSV row each.
	lines
	// wallClockCounts are the rows of q12, whose windows differ from run to run. They are added up by bidder.
	wallClockCounts
)

// emit takes a row's values in the order of its columns. Each is an int64 or a string.
type emit func(values ...any)

type query struct {
	form    form
	columns string
	compute func(*Batch, emit)
}

const (
	wholeBid   = "auction bidder price channel url dateTime extra"
	statistics = "total_bids rank1_bids rank2_bids rank3_bids total_bidders rank1_bidders rank2_bidders rank3_bidders " +
		"total_auctions rank1_auctions rank2_auctions rank3_auctions"
)

var queries = map[string]query{
	"q0": {appended, "auction bidder price dateTime extra", q0},
	"q1": {appended, "auction bidder price dateTime extra", q1},
	"q2": {appended, "auction price", q2},
	"q3": {appended, "name city state id", q3},
	"q4": {updating, "category avg_price", q4},
	"q5": {appended, "auction num", q5},
	"q6": {updating, "seller auction avg_price", q6},
	"q7": {appended, "auction price bidder dateTime extra", q7},
	"q8": {appended, "id name starttime", q8},
	"q9": {updating, "id itemName description initialBid reserve dateTime expires seller category extra " +
		"auction bidder price bid_dateTime bid_extra", q9},
	"q10": {lines, "auction bidder price dateTime extra dt hm", q10},
	"q11": {appended, "bidder bid_count starttime endtime", q11},
	"q12": {wallClockCounts, "bidder bid_count starttime endtime", q12},
	"q13": {appended, "auction bidder price dateTime value", q13},
	"q14": {appended, "auction bidder price bidTimeType dateTime extra c_counts", q14},
	"q15": {updating, "day " + statistics, q15},
	"q16": {updating, "channel day minute " + statistics, q16},
	"q17": {updating, "auction day total_bids rank1_bids rank2_bids rank3_bids min_price max_price avg_price sum_price", q17},
	"q18": {updating, wholeBid, q18},
	"q19": {updating, wholeBid + " rank_number", q19},
	"q20": {appended, "auction bidder price channel url bid_dateTime bid_extra " +
		"itemName description initialBid reserve auction_dateTime expires seller category auction_extra", q20},
	"q21": {appended, "auction bidder price channel channel_id", q21},
	"q22": {appended, "auction bidder price channel dir1 dir2 dir3", q22},
}

// Updating reports whether a query's result is a table, of which only each key's last value counts.
func Updating(name string) bool { return queries[name].form == updating }

// Columns returns the names of a query's columns.
func Columns(name string) []string { return strings.Fields(queries[name].columns) }

// Expected is the result of one query. It keeps a 64-bit hash of each row, and not the row.
type Expected struct {
	batch   *Batch
	query   query
	columns []string
	// hashes is sorted, and has a row as often as the result does.
	hashes []uint64
}

// Expect computes the result of the query with that name, from "q0" to "q22".
func (b *Batch) Expect(name string) (*Expected, error) {
	q, known := queries[name]
	if !known {
		return nil, fmt.Errorf("there is no query %q: use q0 to q22", name)
	}
	e := &Expected{batch: b, query: q, columns: Columns(name)}
	e.eachRow(func(r row) { e.hashes = append(e.hashes, r.hash()) })
	slices.Sort(e.hashes)
	return e, nil
}

// Rows returns the number of rows in the result. For q12 that is the number of bidders.
func (e *Expected) Rows() int { return len(e.hashes) }

// eachRow computes the result. A row is valid only during its visit.
func (e *Expected) eachRow(visit func(row)) {
	var r row
	e.query.compute(e.batch, func(values ...any) {
		r = r[:0].appendValues(values...)
		visit(r)
	})
}
