package queries

import (
	"slices"
	"time"

	"github.com/millrace/millrace/examples/nexmark/events"
	"github.com/millrace/millrace/streams"
)

const (
	windowSize = 10 * time.Second
	// grace is the disorder that Nexmark allows its input. Repartitions and backlogs need none.
	grace = 4 * time.Second
	// everything is the key of a group that has all records.
	everything int64 = 0
)

// q5 finds the auctions with most bids in the last 10 s, every 2 s.
//
// It has two stages, both final: a count for each auction, and then a regrouping within each window.
// TopN would do for the second, but it cuts ties off, and Nexmark keeps them.
func q5(b *streams.Builder, t Topics) {
	type row struct {
		Auction int64 `json:"auction"`
		Bids    int64 `json:"num"`
	}
	rowFields := func(r row, c coder) (row, coder) {
		c.ints(&r.Auction, &r.Bids)
		return r, c
	}
	b.Use(compactSerde(rowFields))
	b.Use(compactSerde(listOf(rowFields)))
	hottest := readBids[offer](b, t).
		GroupBy(func(_ string, bid offer) int64 { return bid.Auction }).
		WindowedBy(streams.HoppingWindows(windowSize, 2*time.Second).WithGrace(grace)).
		Count("bids", streams.Combine(), streams.FinalResults()).
		GroupBy(func(auction streams.Windowed[int64], bids int64) (int64, row) {
			return everything, row{auction.Key, bids}
		}).
		Aggregate("hottest", func() []row { return nil }, func(_ int64, r row, hottest []row) []row {
			switch {
			case len(hottest) == 0 || r.Bids > hottest[0].Bids:
				return append(hottest[:0], r)
			case r.Bids == hottest[0].Bids:
				return append(hottest, r)
			}
			return hottest
		}, nil)
	write(hottest.Map(func(window streams.Windowed[int64], rows []row) (int64, []row) { return window.Start.UnixMilli(), rows }).
		FlatMapValues(func(rows []row) []row { return rows }), t)
}

// q7 finds the highest bids of each 10 s.
//
// All bids have one key, so without CombineWith one task would get them all. With it, each task sends only its best.
//
// In Nexmark's SQL a bid dated exactly at a window's end cannot raise its maximum, but is a result if it equals it.
// So these windows are a millisecond longer, and bids on a boundary are kept until their window is known.
func q7(b *streams.Builder, t Topics) {
	onBoundary := func(bid bidRow) bool { return bid.DateTime%windowSize.Milliseconds() == 0 }
	// The bids that are on a boundary come last.
	add := func(_ int64, bid bidRow, kept []bidRow) []bidRow {
		switch {
		case onBoundary(bid):
			return append(kept, bid)
		case len(kept) == 0 || onBoundary(kept[0]) || bid.Price >= kept[0].Price:
			kept = slices.DeleteFunc(kept, func(other bidRow) bool { return !onBoundary(other) && other.Price < bid.Price })
			return slices.Insert(kept, 0, bid)
		}
		return kept
	}
	merge := func(kept, partial []bidRow) []bidRow {
		for _, bid := range partial {
			kept = add(everything, bid, kept)
		}
		return kept
	}
	highest := func(window streams.Windowed[int64], kept []bidRow) (start int64, rows []bidRow) {
		price := int64(-1)
		for _, bid := range kept {
			if utc(bid.DateTime).Before(window.Start.Add(windowSize)) {
				price = max(price, bid.Price)
			}
		}
		return window.Start.UnixMilli(), slices.DeleteFunc(kept, func(bid bidRow) bool { return bid.Price != price })
	}
	b.Use(compactSerde(listOf(func(bid bidRow, c coder) (bidRow, coder) {
		c.ints(&bid.Auction, &bid.Bidder, &bid.Price, &bid.DateTime)
		c.strings(&bid.Extra)
		return bid, c
	})))
	write(readBids[bidRow](b, t).
		GroupBy(func(string, bidRow) int64 { return everything }).
		WindowedBy(streams.HoppingWindows(windowSize+time.Millisecond, windowSize).WithGrace(grace-time.Millisecond)).
		Aggregate("highest", func() []bidRow { return nil }, add, streams.CombineWith(merge), streams.FinalResults()).
		Map(highest).
		FlatMapValues(func(rows []bidRow) []bidRow { return rows }), t)
}

// q8 finds the persons who registered and opened an auction in the same 10 s.
// A cogroup in windows joins two streams with one small row for each key and window.
func q8(b *streams.Builder, t Topics) {
	type activity struct {
		Name              string
		Persons, Auctions int64
	}
	type row struct {
		ID    int64  `json:"id"`
		Name  string `json:"name"`
		Start int64  `json:"starttime"`
	}
	b.Use(compactSerde(func(a activity, c coder) (activity, coder) {
		c.strings(&a.Name)
		c.ints(&a.Persons, &a.Auctions)
		return a, c
	}))
	in := read[offer](b, t)
	names := personsOf(in).MapValues(func(p events.Person) string { return p.Name })
	sellers := auctionsOf(in).Map(func(id int64, a events.Auction) (int64, int64) { return a.Seller, id })
	activities := names.GroupByKey().
		Cogroup("persons", func(_ int64, name string, a activity) activity { return activity{name, a.Persons + 1, a.Auctions} }).
		With("auctions", sellers.GroupByKey(), func(_, _ int64, a activity) activity {
			return activity{a.Name, a.Persons, a.Auctions + 1}
		}).
		WindowedBy(streams.TumblingWindows(windowSize).WithGrace(grace)).
		Aggregate("activity", func() activity { return activity{} }, streams.FinalResults())
	write(streams.AsTable(activities).ToStream().
		Filter(func(_ streams.Windowed[int64], a activity) bool { return a.Persons > 0 && a.Auctions > 0 }).
		Map(func(person streams.Windowed[int64], a activity) (int64, row) {
			return person.Key, row{person.Key, a.Name, person.Start.UnixMilli()}
		}), t)
}

// bidderCount is a row of q11 and q12.
type bidderCount struct {
	Bidder int64 `json:"bidder"`
	Bids   int64 `json:"bid_count"`
	Start  int64 `json:"starttime"`
	End    int64 `json:"endtime"`
}

func byBidder(b *streams.Builder, t Topics) streams.GroupedStream[int64, offer] {
	return readBids[offer](b, t).GroupBy(func(_ string, bid offer) int64 { return bid.Bidder })
}

// q11 counts each bidder's bids in sessions that end after 10 s with none.
// Three bids in four have one bidder at a time, so each task combines its own first.
func q11(b *streams.Builder, t Topics) {
	const gap = 10 * time.Second
	write(byBidder(b, t).
		SessionedBy(streams.SessionWindows(gap).WithGrace(grace)).
		Count("sessions", streams.Combine(), streams.FinalResults()).
		Map(func(session streams.Windowed[int64], bids int64) (int64, bidderCount) {
			// Millrace's session ends at its last record, and SQL's a gap later.
			return session.Key, bidderCount{session.Key, bids, session.Start.UnixMilli(), session.End.Add(gap).UnixMilli()}
		}), t)
}

// q12 counts each bidder's bids in 10 s of the wall clock. These windows close with no further input.
func q12(b *streams.Builder, t Topics) {
	write(byBidder(b, t).
		WindowedBy(streams.TumblingWindows(windowSize).ByWallClock()).
		Count("bids", streams.Combine(), streams.FinalResults()).
		Map(func(window streams.Windowed[int64], bids int64) (int64, bidderCount) {
			return window.Key, bidderCount{window.Key, bids, window.Start.UnixMilli(), window.End.UnixMilli()}
		}), t)
}
