package queries

import (
	"slices"

	"github.com/millrace/millrace/examples/nexmark/events"
	"github.com/millrace/millrace/streams"
)

// q15 counts each day's bids, distinct bidders and distinct auctions, in all and in each price band.
//
// CountDistinct gives one such number, and sends all of a key's records to one task. Here there are eight
// numbers and one key. So the query splits the ids into blocks, each with a set of its own. Sets can be
// merged, so they combine, and no id is in two of them, so their sizes add up.
func q15(b *streams.Builder, t Topics) {
	bids := readBids[offer](b, t).MapValues(func(bid offer) events.Bid {
		return events.Bid{Auction: bid.Auction, Bidder: bid.Bidder, Price: bid.Price, DateTime: bid.DateTime}
	})
	write(tallies(b, bids).Map(func(group channelDay, all tally) (string, dailyRow) {
		row := all.row(group)
		return row.Day, row
	}), t)
}

// q16 is q15 for each channel, with the minute of its latest bid.
func q16(b *streams.Builder, t Topics) {
	type row struct {
		Channel string `json:"channel"`
		Minute  string `json:"minute"`
		dailyRow
	}
	write(tallies(b, readBids[events.Bid](b, t)).Map(func(group channelDay, all tally) (channelDay, row) {
		return group, row{group.Channel, utc(all.Latest).Format(minuteLayout), all.row(group)}
	}), t)
}

type channelDay struct {
	Channel string
	Day     day
}

// The kinds of id.
const (
	bidderIDs = iota
	auctionIDs
	kinds
)

// block is a range of ids of one kind, within a group. Its size bounds that of a row.
type block struct {
	Group        channelDay
	Kind, Number int64
}

const blockSize = 1 << 16

// sighting is an id in a bid, as its place in its block.
type sighting struct{ place, band, time int64 }

// idSet is what a block has seen.
type idSet struct {
	Bids   [bands]int64
	Latest int64
	// IDs is sorted. Each is a place in the block, shifted left, and then a bit for each band in which it was seen.
	IDs []uint32
}

// Clone spares the store a round trip through the serde for each copy.
func (s idSet) Clone() idSet {
	s.IDs = slices.Clone(s.IDs)
	return s
}

func (s *idSet) insert(id uint32) {
	i, _ := slices.BinarySearch(s.IDs, id>>bands<<bands)
	if i < len(s.IDs) && s.IDs[i]>>bands == id>>bands {
		s.IDs[i] |= id
	} else {
		s.IDs = slices.Insert(s.IDs, i, id)
	}
}

func addSighting(_ block, seen sighting, s idSet) idSet {
	s.insert(uint32(seen.place<<bands | 1<<seen.band))
	s.Bids[seen.band]++
	s.Latest = max(s.Latest, seen.time)
	return s
}

func (s idSet) merge(other idSet) idSet {
	for _, id := range other.IDs {
		s.insert(id)
	}
	for band, bids := range other.Bids {
		s.Bids[band] += bids
	}
	s.Latest = max(s.Latest, other.Latest)
	return s
}

// tally is the numbers of a block, or of all blocks of a group.
type tally struct {
	Bids   [bands]int64
	Latest int64
	// Distinct counts the ids of each kind in each band, and then in any.
	Distinct [kinds][bands + 1]int64
}

func tallyOf(key block, s idSet) (channelDay, tally) {
	t := tally{Latest: s.Latest}
	if key.Kind == bidderIDs { // Each bid is in a block of each kind, and counts once.
		t.Bids = s.Bids
	}
	distinct := &t.Distinct[key.Kind]
	distinct[bands] = int64(len(s.IDs))
	for _, id := range s.IDs {
		for band := range bands {
			distinct[band] += int64(id >> band & 1)
		}
	}
	return key.Group, t
}

// plus adds other, or subtracts it if the sign is -1. A block's latest time never falls, so it needs no subtraction.
func (t tally) plus(sign int64, other tally) tally {
	for band := range bands {
		t.Bids[band] += sign * other.Bids[band]
	}
	for kind := range kinds {
		for band, ids := range other.Distinct[kind] {
			t.Distinct[kind][band] += sign * ids
		}
	}
	t.Latest = max(t.Latest, other.Latest)
	return t
}

// tallies gives the changes of the numbers of each channel and day.
func tallies(b *streams.Builder, bids streams.Stream[string, events.Bid]) streams.Stream[channelDay, tally] {
	b.Use(compactSerde(channelDayFields))
	b.Use(compactSerde(blockFields))
	b.Use(compactSerde(idSetFields))
	b.Use(compactSerde(tallyFields))
	sightings := func(kind int64, idOf func(events.Bid) int64) streams.Stream[block, sighting] {
		return bids.Map(func(_ string, bid events.Bid) (block, sighting) {
			id, group := idOf(bid), channelDay{bid.Channel, dayOf(bid.DateTime)}
			return block{group, kind, id / blockSize}, sighting{id % blockSize, int64(bandOf(bid.Price)), bid.DateTime}
		})
	}
	return sightings(bidderIDs, func(bid events.Bid) int64 { return bid.Bidder }).
		Merge(sightings(auctionIDs, func(bid events.Bid) int64 { return bid.Auction })).
		GroupByKey().
		Aggregate("ids", func() idSet { return idSet{} }, addSighting, streams.CombineWith(idSet.merge)).
		GroupBy(tallyOf).
		Reduce("tallies", func(all, t tally) tally { return all.plus(1, t) }, func(all, t tally) tally { return all.plus(-1, t) }).
		ToStream()
}

type dailyRow struct {
	Day string `json:"day"`
	bidCounts
	Bidders        int64 `json:"total_bidders"`
	LowBidders     int64 `json:"rank1_bidders"`
	MiddleBidders  int64 `json:"rank2_bidders"`
	HighBidders    int64 `json:"rank3_bidders"`
	Auctions       int64 `json:"total_auctions"`
	LowAuctions    int64 `json:"rank1_auctions"`
	MiddleAuctions int64 `json:"rank2_auctions"`
	HighAuctions   int64 `json:"rank3_auctions"`
}

func (t tally) row(group channelDay) dailyRow {
	bidders, auctions := t.Distinct[bidderIDs], t.Distinct[auctionIDs]
	return dailyRow{
		formatDay(group.Day), countsOf(t.Bids),
		bidders[bands], bidders[0], bidders[1], bidders[2],
		auctions[bands], auctions[0], auctions[1], auctions[2],
	}
}

func channelDayFields(group channelDay, c coder) (channelDay, coder) {
	c.strings(&group.Channel)
	c.ints(&group.Day)
	return group, c
}

func blockFields(key block, c coder) (block, coder) {
	key.Group, c = channelDayFields(key.Group, c)
	c.ints(&key.Kind, &key.Number)
	return key, c
}

func idSetFields(s idSet, c coder) (idSet, coder) {
	c.ints(&s.Bids[0], &s.Bids[1], &s.Bids[2], &s.Latest)
	if n := c.length(len(s.IDs)); c.decoding {
		s.IDs = make([]uint32, n)
	}
	var previous int64
	for i, id := range s.IDs {
		step := int64(id) - previous
		c.ints(&step)
		previous += step
		if c.decoding {
			s.IDs[i] = uint32(previous)
		}
	}
	return s, c
}

func tallyFields(t tally, c coder) (tally, coder) {
	c.ints(&t.Bids[0], &t.Bids[1], &t.Bids[2], &t.Latest)
	for kind := range kinds {
		distinct := &t.Distinct[kind]
		c.ints(&distinct[0], &distinct[1], &distinct[2], &distinct[3])
	}
	return t, c
}
