package queries

import (
	"cmp"
	"slices"

	"github.com/millrace/millrace/examples/nexmark/events"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// lot is an auction with its best valid bid so far: the highest, and of those the first.
// Ids are positive, so an Auction with no id has yet to come, and a Best with no auction is no bid.
type lot struct {
	Auction events.Auction
	Best    events.Bid
	// Early has the bids that arrived before the auction did. Only its times can tell whether they are valid.
	Early []events.Bid
}

// Clone spares the store a round trip through the serde for each copy.
func (l lot) Clone() lot {
	l.Early = slices.Clone(l.Early)
	return l
}

var bidListFields = listOf(bidFields)

func lotFields(l lot, c coder) (lot, coder) {
	l.Auction, c = auctionFields(l.Auction, c)
	l.Best, c = bidFields(l.Best, c)
	l.Early, c = bidListFields(l.Early, c)
	return l, c
}

func hasWinner(_ int64, l lot) bool { return l.Best.Auction != 0 }

func addBid(id int64, bid events.Bid, l lot) lot {
	switch {
	case l.Auction.ID == 0:
		l.Early = append(l.Early, bid)
	case bid.DateTime < l.Auction.DateTime || bid.DateTime > l.Auction.Expires:
	case !hasWinner(id, l) || bid.Price > l.Best.Price || bid.Price == l.Best.Price && bid.Seq < l.Best.Seq:
		l.Best = bid
	}
	return l
}

func addAuction(id int64, a events.Auction, before lot) lot {
	l := lot{Auction: a}
	for _, bid := range before.Early {
		l = addBid(id, bid, l)
	}
	return l
}

// lots is the join and the maximum that q4, q6 and q9 begin with. A cogroup does both with one row for
// each auction, where a join would store every bid. Its result is the same in any order of arrival.
func lots(
	b *streams.Builder, auctions streams.Stream[int64, events.Auction], bids streams.Stream[int64, events.Bid],
) streams.Table[int64, lot] {
	b.Use(compactSerde(auctionFields))
	b.Use(compactSerde(bidFields))
	b.Use(compactSerde(lotFields))
	return auctions.GroupByKey().Cogroup("auctions", addAuction).
		With("bids", bids.GroupByKey(), addBid).
		Aggregate("lots", func() lot { return lot{} })
}

// wonLots has the lots that have a winner, with none of their text.
func wonLots(b *streams.Builder, t Topics) streams.Table[int64, lot] {
	in := read[offer](b, t)
	auctions := auctionsOf(in).MapValues(func(a events.Auction) events.Auction {
		return events.Auction{ID: a.ID, DateTime: a.DateTime, Expires: a.Expires, Seller: a.Seller, Category: a.Category}
	})
	bids := bidsOf(in).Map(func(_ string, bid offer) (int64, events.Bid) {
		return bid.Auction, events.Bid{Auction: bid.Auction, Price: bid.Price, DateTime: bid.DateTime, Seq: bid.Seq}
	})
	return lots(b, auctions, bids).Filter(hasWinner)
}

// q4 gives the mean winning price in each category.
//
// It regroups a table: when an auction gets a better bid, the old price is subtracted and the new one added.
func q4(b *streams.Builder, t Topics) {
	type row struct {
		Category int64 `json:"category"`
		Mean     int64 `json:"avg_price"`
	}
	type total struct{ Sum, Count int64 }
	b.Use(serde.JSON[total]())
	write(wonLots(b, t).
		GroupBy(func(_ int64, l lot) (int64, int64) { return l.Auction.Category, l.Best.Price }).
		Aggregate("categories", func() total { return total{} },
			func(_, price int64, all total) total { return total{all.Sum + price, all.Count + 1} },
			func(_, price int64, all total) total { return total{all.Sum - price, all.Count - 1} }).
		ToStream().
		Map(func(category int64, all total) (int64, row) {
			return category, row{category, all.Sum / all.Count}
		}), t)
}

// q6 gives, for each auction, the mean of its winning price and its seller's ten before it, in order of those bids.
//
// A better bid moves an auction in that order, and changes the means around both places.
// So the accumulator is the seller's sorted list, and each result has all of the seller's rows.
func q6(b *streams.Builder, t Topics) {
	type row struct {
		Seller  int64 `json:"seller"`
		Auction int64 `json:"auction"`
		Mean    int64 `json:"avg_price"`
	}
	const span = 11
	place := func(winners []events.Bid, winner events.Bid) int {
		i, _ := slices.BinarySearchFunc(winners, winner.Seq, func(other events.Bid, seq int64) int { return cmp.Compare(other.Seq, seq) })
		return i
	}
	b.Use(compactSerde(bidListFields))
	write(wonLots(b, t).
		GroupBy(func(_ int64, l lot) (int64, events.Bid) { return l.Auction.Seller, l.Best }).
		Aggregate("sellers", func() []events.Bid { return nil },
			func(_ int64, winner events.Bid, winners []events.Bid) []events.Bid {
				return slices.Insert(winners, place(winners, winner), winner)
			},
			func(_ int64, winner events.Bid, winners []events.Bid) []events.Bid {
				i := place(winners, winner)
				return slices.Delete(winners, i, i+1)
			}).
		ToStream().
		Map(func(seller int64, winners []events.Bid) (int64, []row) {
			rows := make([]row, len(winners))
			var sum int64
			for i, winner := range winners {
				sum += winner.Price
				if i >= span {
					sum -= winners[i-span].Price
				}
				rows[i] = row{seller, winner.Auction, sum / int64(min(i+1, span))}
			}
			return seller, rows
		}), t)
}

// q9 gives each auction with its winning bid. A table forwards a key once a commit, however many bids it had.
func q9(b *streams.Builder, t Topics) {
	type row struct {
		events.Auction
		BidAuction  int64  `json:"auction"`
		Bidder      int64  `json:"bidder"`
		Price       int64  `json:"price"`
		BidDateTime int64  `json:"bid_dateTime"`
		BidExtra    string `json:"bid_extra"`
	}
	in := read[events.Bid](b, t)
	bids := bidsOf(in).Map(func(_ string, bid events.Bid) (int64, events.Bid) {
		bid.Channel, bid.URL = "", ""
		return bid.Auction, bid
	})
	write(lots(b, auctionsOf(in), bids).ToStream().Filter(hasWinner).MapValues(func(l lot) row {
		return row{l.Auction, l.Best.Auction, l.Best.Bidder, l.Best.Price, l.Best.DateTime, l.Best.Extra}
	}), t)
}
