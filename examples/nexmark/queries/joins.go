package queries

import (
	"time"

	"github.com/millrace/millrace/examples/nexmark/events"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

const (
	// forever is the wait of the joins that SQL leaves unbounded in time.
	forever = 100 * 365 * 24 * time.Hour
	// A person or an auction has one version, and a table keeps each key's latest for good.
	// So the history need only cover the disorder of the input.
	history = grace

	wantedCategory = 10
)

// q3 finds the auctions of category 10 whose sellers are in Oregon, Idaho or California.
//
// An auction can come before its seller, and a plain look-up would miss that. With JoinWait it waits.
// Sellers in other states stay in the table, so that their auctions do not wait for ever.
func q3(b *streams.Builder, t Topics) {
	type row struct {
		Name    string `json:"name"`
		City    string `json:"city"`
		State   string `json:"state"`
		Auction int64  `json:"id"`
	}
	in := read[offer](b, t)
	sellers := personsOf(in).
		MapValues(func(p events.Person) row { return row{Name: p.Name, City: p.City, State: p.State} }).
		ToTable("sellers", streams.Versioned(history), streams.ValueSerde(serde.JSON[row]()))
	write(auctionsOf(in).
		Filter(func(_ int64, a events.Auction) bool { return a.Category == wantedCategory }).
		Map(func(id int64, a events.Auction) (int64, int64) { return a.Seller, id }).
		JoinTable("with-seller", sellers, func(auction int64, seller row) row {
			seller.Auction = auction
			return seller
		}, streams.JoinWait(forever)).
		Filter(func(_ int64, r row) bool { return r.State == "OR" || r.State == "ID" || r.State == "CA" }), t)
}

// q13 looks each bid up in a fixed table. Every instance has all of a global table, so the bids need no repartition.
func q13(b *streams.Builder, t Topics) {
	type row struct {
		Auction  int64  `json:"auction"`
		Bidder   int64  `json:"bidder"`
		Price    int64  `json:"price"`
		DateTime int64  `json:"dateTime"`
		Value    string `json:"value"`
	}
	// Each look-up decodes its row, so the table keeps them in a cheaper form than the topic does.
	stored := compactSerde(func(r events.SideRow, c coder) (events.SideRow, coder) {
		c.ints(&r.Key)
		c.strings(&r.Value)
		return r, c
	})
	side := b.GlobalTable("side", streams.NewTopic(t.Side, serde.JSON[int64](), serde.JSON[events.SideRow]()),
		streams.InMemory(), streams.ValueSerde(stored))
	write(readBids[offer](b, t).JoinGlobal(side,
		func(_ string, bid offer) (int64, bool) { return bid.Auction % events.SideKeys, true },
		func(bid offer, found events.SideRow) row {
			return row{bid.Auction, bid.Bidder, bid.Price, bid.DateTime, found.Value}
		}), t)
}

// q20 joins each bid with its auction, if that is of category 10.
//
// A join of two streams would store every bid for good. An auction has one row, so here a bid is stored
// only while it waits for that. An auction of another category is an empty row, which ends the wait too.
func q20(b *streams.Builder, t Topics) {
	type row struct {
		Auction         int64  `json:"auction"`
		Bidder          int64  `json:"bidder"`
		Price           int64  `json:"price"`
		Channel         string `json:"channel"`
		URL             string `json:"url"`
		BidDateTime     int64  `json:"bid_dateTime"`
		BidExtra        string `json:"bid_extra"`
		ItemName        string `json:"itemName"`
		Description     string `json:"description"`
		InitialBid      int64  `json:"initialBid"`
		Reserve         int64  `json:"reserve"`
		AuctionDateTime int64  `json:"auction_dateTime"`
		Expires         int64  `json:"expires"`
		Seller          int64  `json:"seller"`
		Category        int64  `json:"category"`
		AuctionExtra    string `json:"auction_extra"`
	}
	b.Use(compactSerde(auctionFields))
	b.Use(compactSerde(bidFields))
	in := read[events.Bid](b, t)
	auctions := auctionsOf(in).
		MapValues(func(a events.Auction) events.Auction {
			if a.Category != wantedCategory {
				return events.Auction{}
			}
			return a
		}).
		ToTable("auctions", streams.Versioned(history))
	write(bidsOf(in).
		SelectKey(func(_ string, bid events.Bid) int64 { return bid.Auction }).
		JoinTable("with-auction", auctions, func(bid events.Bid, a events.Auction) row {
			return row{
				bid.Auction, bid.Bidder, bid.Price, bid.Channel, bid.URL, bid.DateTime, bid.Extra,
				a.ItemName, a.Description, a.InitialBid, a.Reserve, a.DateTime, a.Expires, a.Seller, a.Category, a.Extra,
			}
		}, streams.JoinWait(forever)).
		Filter(func(_ int64, r row) bool { return r.Category == wantedCategory }), t)
}
