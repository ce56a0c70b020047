package oracle

import (
	"cmp"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/examples/nexmark/events"
)

// Lengths of time, in milliseconds.
const (
	windowSize = 10_000
	hop        = 2_000
	sessionGap = 10_000
	grace      = 4_000
)

type bid = *events.Bid

func groupBy[K comparable, T any](all []T, key func(T) K) map[K][]T {
	groups := map[K][]T{}
	for _, item := range all {
		k := key(item)
		groups[k] = append(groups[k], item)
	}
	return groups
}

func auctionOf(b bid) int64 { return b.Auction }
func bidderOf(b bid) int64  { return b.Bidder }
func dayOf(b bid) string    { return time.UnixMilli(b.DateTime).UTC().Format(time.DateOnly) }
func minuteOf(b bid) string { return time.UnixMilli(b.DateTime).UTC().Format("15:04") }

func byTime(a, b bid) int {
	return cmp.Or(cmp.Compare(a.DateTime, b.DateTime), cmp.Compare(a.Seq, b.Seq))
}

func highestFirst(a, b bid) int { return cmp.Or(cmp.Compare(b.Price, a.Price), byTime(a, b)) }

func sumOfPrices(bids []bid) (sum int64) {
	for _, b := range bids {
		sum += b.Price
	}
	return sum
}

func meanPrice(bids []bid) int64 { return sumOfPrices(bids) / int64(len(bids)) }

// closed reports whether the input's last event closes a window with that end.
func (in *Batch) closed(end int64) bool { return end+grace <= in.end }

func euros(b bid) *big.Rat { return big.NewRat(b.Price*908, 1000) }

func q0(in *Batch, emit emit) {
	for _, b := range in.bids {
		emit(b.Auction, b.Bidder, b.Price, b.DateTime, b.Extra)
	}
}

func q1(in *Batch, emit emit) {
	for _, b := range in.bids {
		emit(b.Auction, b.Bidder, decimal(euros(b)), b.DateTime, b.Extra)
	}
}

func q2(in *Batch, emit emit) {
	for _, b := range in.bids {
		if b.Auction%123 == 0 {
			emit(b.Auction, b.Price)
		}
	}
}

func q3(in *Batch, emit emit) {
	persons := groupBy(in.persons, func(p *events.Person) int64 { return p.ID })
	for _, a := range in.auctions {
		for _, p := range persons[a.Seller] {
			if a.Category == 10 && slices.Contains([]string{"OR", "ID", "CA"}, p.State) {
				emit(p.Name, p.City, p.State, a.ID)
			}
		}
	}
}

// winners gives the best valid bid of each auction that has one.
func (in *Batch) winners() map[*events.Auction]bid {
	bids, winners := groupBy(in.bids, auctionOf), map[*events.Auction]bid{}
	for _, a := range in.auctions {
		valid := slices.DeleteFunc(slices.Clone(bids[a.ID]), func(b bid) bool { return b.DateTime < a.DateTime || b.DateTime > a.Expires })
		if len(valid) > 0 {
			winners[a] = slices.MinFunc(valid, highestFirst)
		}
	}
	return winners
}

func q4(in *Batch, emit emit) {
	categories := map[int64][]bid{}
	for a, winner := range in.winners() {
		categories[a.Category] = append(categories[a.Category], winner)
	}
	for category, winners := range categories {
		emit(category, meanPrice(winners))
	}
}

func q5(in *Batch, emit emit) {
	windows := map[int64]map[int64]int64{}
	for _, b := range in.bids {
		for start := b.DateTime / hop * hop; start+windowSize > b.DateTime; start -= hop {
			if windows[start] == nil {
				windows[start] = map[int64]int64{}
			}
			windows[start][b.Auction]++
		}
	}
	for start, counts := range windows {
		most := slices.Max(slices.Collect(maps.Values(counts)))
		for auction, count := range counts {
			if count == most && in.closed(start+windowSize) {
				emit(auction, count)
			}
		}
	}
}

func q6(in *Batch, emit emit) {
	sellers := map[int64][]bid{}
	for a, winner := range in.winners() {
		sellers[a.Seller] = append(sellers[a.Seller], winner)
	}
	for seller, winners := range sellers {
		slices.SortFunc(winners, byTime)
		for i, winner := range winners {
			emit(seller, winner.Auction, meanPrice(winners[max(i-10, 0):i+1]))
		}
	}
}

func q7(in *Batch, emit emit) {
	byPrice := groupBy(in.bids, func(b bid) int64 { return b.Price })
	for start, bids := range groupBy(in.bids, func(b bid) int64 { return b.DateTime / windowSize * windowSize }) {
		for _, b := range byPrice[slices.MinFunc(bids, highestFirst).Price] {
			if end := start + windowSize; start <= b.DateTime && b.DateTime <= end && in.closed(end) {
				emit(b.Auction, b.Price, b.Bidder, b.DateTime, b.Extra)
			}
		}
	}
}

func q8(in *Batch, emit emit) {
	sellers := groupBy(in.auctions, func(a *events.Auction) [2]int64 { return [2]int64{a.Seller, a.DateTime / windowSize} })
	for _, p := range in.persons {
		window := p.DateTime / windowSize
		if len(sellers[[2]int64{p.ID, window}]) > 0 && in.closed((window+1)*windowSize) {
			emit(p.ID, p.Name, window*windowSize)
		}
	}
}

func q9(in *Batch, emit emit) {
	for a, b := range in.winners() {
		emit(a.ID, a.ItemName, a.Description, a.InitialBid, a.Reserve, a.DateTime, a.Expires, a.Seller, a.Category, a.Extra,
			b.Auction, b.Bidder, b.Price, b.DateTime, b.Extra)
	}
}

func q10(in *Batch, emit emit) {
	for _, b := range in.bids {
		emit(b.Auction, b.Bidder, b.Price, b.DateTime, b.Extra, dayOf(b), minuteOf(b))
	}
}

func q11(in *Batch, emit emit) {
	for bidder, bids := range groupBy(in.bids, bidderOf) {
		first := 0
		for i, b := range bids {
			end := b.DateTime + sessionGap
			if i+1 < len(bids) && bids[i+1].DateTime <= end {
				continue
			}
			if in.closed(end) {
				emit(bidder, int64(i+1-first), bids[first].DateTime, end)
			}
			first = i + 1
		}
	}
}

func q12(in *Batch, emit emit) {
	for bidder, bids := range groupBy(in.bids, bidderOf) {
		emit(bidder, int64(len(bids)))
	}
}

func q13(in *Batch, emit emit) {
	for _, b := range in.bids {
		emit(b.Auction, b.Bidder, b.Price, b.DateTime, strconv.FormatInt(b.Auction%10_000, 10))
	}
}

func q14(in *Batch, emit emit) {
	low, high := big.NewRat(1_000_000, 1), big.NewRat(50_000_000, 1)
	for _, b := range in.bids {
		label := "otherTime"
		if hour := b.DateTime / 3_600_000 % 24; hour >= 8 && hour <= 18 {
			label = "dayTime"
		} else if hour <= 6 || hour >= 20 {
			label = "nightTime"
		}
		if price := euros(b); price.Cmp(low) > 0 && price.Cmp(high) < 0 {
			emit(b.Auction, b.Bidder, decimal(price), label, b.DateTime, b.Extra, int64(strings.Count(b.Extra, "c")))
		}
	}
}

// inBands measures all the bids, and then the low, the middle and the high ones.
func inBands(bids []bid, measure func([]bid) int) []any {
	bands := groupBy(bids, func(b bid) [2]bool { return [2]bool{b.Price < 10_000, b.Price >= 1_000_000} })
	var values []any
	for _, some := range [][]bid{bids, bands[[2]bool{true, false}], bands[[2]bool{}], bands[[2]bool{false, true}]} {
		values = append(values, int64(measure(some)))
	}
	return values
}

func count(bids []bid) int { return len(bids) }

func bidStatistics(bids []bid) []any {
	return slices.Concat(
		inBands(bids, count),
		inBands(bids, func(some []bid) int { return len(groupBy(some, bidderOf)) }),
		inBands(bids, func(some []bid) int { return len(groupBy(some, auctionOf)) }))
}

func q15(in *Batch, emit emit) {
	for day, bids := range groupBy(in.bids, dayOf) {
		emit(append([]any{day}, bidStatistics(bids)...)...)
	}
}

func q16(in *Batch, emit emit) {
	for day, bids := range groupBy(in.bids, dayOf) {
		for channel, bids := range groupBy(bids, func(b bid) string { return b.Channel }) {
			emit(append([]any{channel, day, minuteOf(slices.MaxFunc(bids, byTime))}, bidStatistics(bids)...)...)
		}
	}
}

func q17(in *Batch, emit emit) {
	for day, bids := range groupBy(in.bids, dayOf) {
		for auction, bids := range groupBy(bids, auctionOf) {
			least, greatest := slices.MaxFunc(bids, highestFirst).Price, slices.MinFunc(bids, highestFirst).Price
			emit(slices.Concat([]any{auction, day}, inBands(bids, count), []any{least, greatest, meanPrice(bids), sumOfPrices(bids)})...)
		}
	}
}

func q18(in *Batch, emit emit) {
	for _, bids := range groupBy(in.bids, func(b bid) [2]int64 { return [2]int64{b.Bidder, b.Auction} }) {
		b := slices.MaxFunc(bids, byTime)
		emit(b.Auction, b.Bidder, b.Price, b.Channel, b.URL, b.DateTime, b.Extra)
	}
}

func q19(in *Batch, emit emit) {
	for _, bids := range groupBy(in.bids, auctionOf) {
		slices.SortFunc(bids, highestFirst)
		for i, b := range bids[:min(len(bids), 10)] {
			emit(b.Auction, b.Bidder, b.Price, b.Channel, b.URL, b.DateTime, b.Extra, int64(i+1))
		}
	}
}

func q20(in *Batch, emit emit) {
	bids := groupBy(in.bids, auctionOf)
	for _, a := range in.auctions {
		if a.Category != 10 {
			continue
		}
		for _, b := range bids[a.ID] {
			emit(b.Auction, b.Bidder, b.Price, b.Channel, b.URL, b.DateTime, b.Extra,
				a.ItemName, a.Description, a.InitialBid, a.Reserve, a.DateTime, a.Expires, a.Seller, a.Category, a.Extra)
		}
	}
}

func q21(in *Batch, emit emit) {
	parameter := regexp.MustCompile(`(&|^)channel_id=([^&]*)`)
	// A match is slow, and there are only about 10,000 URLs.
	for url, bids := range groupBy(in.bids, func(b bid) string { return b.URL }) {
		match := parameter.FindStringSubmatch(url)
		for _, b := range bids {
			if id := slices.Index([]string{"apple", "google", "facebook", "baidu"}, strings.ToLower(b.Channel)); id >= 0 {
				emit(b.Auction, b.Bidder, b.Price, b.Channel, strconv.Itoa(id))
			} else if match != nil {
				emit(b.Auction, b.Bidder, b.Price, b.Channel, match[2])
			}
		}
	}
}

func q22(in *Batch, emit emit) {
	for _, b := range in.bids {
		pieces := strings.Split(b.URL, "/")
		emit(b.Auction, b.Bidder, b.Price, b.Channel, pieces[3], pieces[4], pieces[5])
	}
}
