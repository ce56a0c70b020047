package queries

import (
	"github.com/millrace/millrace/examples/nexmark/events"
	"github.com/millrace/millrace/streams"
)

// bidCounts is the columns that count bids, in all and in each price band.
type bidCounts struct {
	Total  int64 `json:"total_bids"`
	Low    int64 `json:"rank1_bids"`
	Middle int64 `json:"rank2_bids"`
	High   int64 `json:"rank3_bids"`
}

func countsOf(bids [bands]int64) bidCounts {
	return bidCounts{bids[0] + bids[1] + bids[2], bids[0], bids[1], bids[2]}
}

// prices sums up some bids.
type prices struct {
	Bids                 [bands]int64
	Least, Greatest, Sum int64
}

func (p prices) merge(other prices) prices {
	for band, bids := range other.Bids {
		p.Bids[band] += bids
	}
	return prices{p.Bids, min(p.Least, other.Least), max(p.Greatest, other.Greatest), p.Sum + other.Sum}
}

// q17 sums up each auction's bids on each day.
//
// Half of all bids are in one auction at a time. With Combine each task reduces its own
// bids first, and sends one partial result for each key and commit.
func q17(b *streams.Builder, t Topics) {
	type row struct {
		Auction int64  `json:"auction"`
		Day     string `json:"day"`
		bidCounts
		Least    int64 `json:"min_price"`
		Greatest int64 `json:"max_price"`
		Mean     int64 `json:"avg_price"`
		Sum      int64 `json:"sum_price"`
	}
	type key struct{ Auction, Day int64 }
	b.Use(compactSerde(func(k key, c coder) (key, coder) {
		c.ints(&k.Auction, &k.Day)
		return k, c
	}))
	b.Use(compactSerde(func(p prices, c coder) (prices, coder) {
		c.ints(&p.Bids[0], &p.Bids[1], &p.Bids[2], &p.Least, &p.Greatest, &p.Sum)
		return p, c
	}))
	write(readBids[offer](b, t).
		Map(func(_ string, bid offer) (key, prices) {
			p := prices{Least: bid.Price, Greatest: bid.Price, Sum: bid.Price}
			p.Bids[bandOf(bid.Price)] = 1
			return key{bid.Auction, dayOf(bid.DateTime)}, p
		}).
		GroupByKey().
		Reduce("prices", prices.merge, streams.Combine()).
		ToStream().
		Map(func(k key, p prices) (key, row) {
			counts := countsOf(p.Bids)
			return k, row{k.Auction, formatDay(k.Day), counts, p.Least, p.Greatest, p.Sum / counts.Total, p.Sum}
		}), t)
}

// wholeBid is a row of q18 and, with a rank, of q19.
type wholeBid struct {
	Auction  int64  `json:"auction"`
	Bidder   int64  `json:"bidder"`
	Price    int64  `json:"price"`
	Channel  string `json:"channel"`
	URL      string `json:"url"`
	DateTime int64  `json:"dateTime"`
	Extra    string `json:"extra"`
	Rank     int    `json:"rank_number,omitzero"`
}

func wholeOf(bid events.Bid, rank int) wholeBid {
	return wholeBid{bid.Auction, bid.Bidder, bid.Price, bid.Channel, bid.URL, bid.DateTime, bid.Extra, rank}
}

// q18 keeps each bidder's last bid in each auction.
// Behind a repartition the last bid to arrive need not be the latest, so the reducer compares them.
func q18(b *streams.Builder, t Topics) {
	type key struct{ Auction, Bidder int64 }
	b.Use(compactSerde(func(k key, c coder) (key, coder) {
		c.ints(&k.Auction, &k.Bidder)
		return k, c
	}))
	b.Use(compactSerde(bidFields))
	write(readBids[events.Bid](b, t).
		GroupBy(func(_ string, bid events.Bid) key { return key{bid.Auction, bid.Bidder} }).
		Reduce("last-bids", func(last, bid events.Bid) events.Bid {
			if bid.Seq > last.Seq {
				return bid
			}
			return last
		}, streams.Combine()).
		ToStream().
		MapValues(func(bid events.Bid) wholeBid { return wholeOf(bid, 0) }), t)
}

// q19 keeps each auction's ten highest bids, as one list.
// TopN breaks ties by the values' bytes, and those of [bidFields] put the earlier bid first.
func q19(b *streams.Builder, t Topics) {
	b.Use(compactSerde(bidFields))
	write(readBids[events.Bid](b, t).
		GroupBy(func(_ string, bid events.Bid) int64 { return bid.Auction }).
		TopN("highest", 10, func(bid events.Bid) int64 { return bid.Price }, streams.Combine()).
		ToStream().
		MapValues(func(bids []events.Bid) []wholeBid {
			rows := make([]wholeBid, len(bids))
			for i, bid := range bids {
				rows[i] = wholeOf(bid, i+1)
			}
			return rows
		}), t)
}
