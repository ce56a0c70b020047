package events

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"math/bits"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
)

// Input describes the contents of an input topic. Equal descriptions give equal events.
type Input struct {
	Seed uint64
	// Events is the number of events before the closing ones.
	Events     int
	Partitions int
	// Rate is the number of events in a second of event time. Zero means 10,000.
	Rate int
	// Start is the time of the first event. Zero means noon on 15 January 2025, in UTC.
	Start time.Time
}

// closingDelay is longer than any query's window or gap, with its grace period.
const closingDelay = time.Minute

// Len returns the number of events, with the closing ones.
func (in Input) Len() int { return in.Events + 3*in.Partitions }

// All yields each event with its partition, in order of time. Events are dealt round robin.
// After them each partition gets a person, an auction and a bid from a minute later. These
// closing events move event time past the windows of all the others.
func (in Input) All() iter.Seq2[int32, Event] {
	return func(yield func(int32, Event) bool) {
		g := newGenerator(in)
		for i := range in.Events {
			if !yield(int32(i%in.Partitions), g.event(int64(i))) {
				return
			}
		}
		closing := (int64(in.Events)+g.rate*int64(closingDelay/time.Second))/cycle + 1
		for partition := range int32(in.Partitions) {
			first := (closing + int64(partition)) * cycle
			for _, i := range []int64{first, first + 1, first + 1 + auctionsInCycle} {
				if !yield(partition, g.event(i)) {
					return
				}
			}
		}
	}
}

// SideKeys is the number of rows that [SideRows] yields.
const SideKeys = 10_000

// SideRows yields the table of q13: each key from zero, with itself as text.
func SideRows() iter.Seq[SideRow] {
	return func(yield func(SideRow) bool) {
		for key := range int64(SideKeys) {
			if !yield(SideRow{Key: key, Value: strconv.FormatInt(key, 10)}) {
				return
			}
		}
	}
}

const (
	// Each cycle of events is one person, three auctions and then 46 bids.
	cycle           = 50
	auctionsInCycle = 3

	firstID       = 1000
	firstCategory = 10
	categories    = 5

	activePersons    = 1000
	auctionsInFlight = 100
	// idLead is how many ids may be used before they exist.
	idLead = 10
	// hotEvery is the number of persons or auctions after which another becomes the hot one.
	hotEvery = 100

	numberedChannels = 10_000
)

var (
	firstNames = strings.Fields("Amara Bruno Chloe Dmitri Elena Farid Greta Hugo Ingrid Jamal Keiko")
	lastNames  = strings.Fields("Adler Baptist Chen Duarte Eriksen Fofana Gupta Haddad Ivanov")
	cities     = []string{
		"Phoenix", "Los Angeles", "San Francisco", "Boise", "Portland", "Bend", "Redmond", "Seattle", "Kent", "Cheyenne",
	}
	states        = strings.Fields("AZ CA ID OR WA WY")
	namedChannels = strings.Fields("Google Facebook Baidu Apple")
)

type channel struct{ name, url string }

type generator struct {
	seed        uint64
	start, rate int64
	// source is seeded again for each event, so that an event depends on the seed and its number alone.
	source *rand.PCG
	random *rand.Rand
	// letters is what padding is cut from.
	letters         string
	named, numbered []channel
}

func newGenerator(in Input) *generator {
	start := cmp.Or(in.Start, time.Date(2025, time.January, 15, 12, 0, 0, 0, time.UTC))
	g := &generator{seed: in.Seed, start: start.UnixMilli(), rate: int64(cmp.Or(in.Rate, 10_000))}
	g.source = rand.NewPCG(in.Seed, math.MaxUint64)
	g.random = rand.New(g.source)
	letters := make([]byte, 1<<20)
	for i := range letters {
		letters[i] = g.letter()
	}
	g.letters = string(letters)
	for _, name := range namedChannels {
		g.named = append(g.named, channel{name, g.url()})
	}
	for n := range uint32(numberedChannels) {
		c := channel{fmt.Sprint("channel-", n), g.url()}
		if g.below(10) > 0 {
			id := int64(int32(bits.Reverse32(n)))
			c.url += fmt.Sprint("&channel_id=", max(id, -id))
		}
		g.numbered = append(g.numbered, c)
	}
	return g
}

func (g *generator) event(i int64) Event {
	// The multiplier spreads neighbouring numbers over the generator's states.
	g.source.Seed(g.seed, uint64(i)*0x9e3779b97f4a7c15)
	newestPerson, place := i/cycle, i%cycle
	newestAuction := newestPerson*auctionsInCycle + min(place, auctionsInCycle) - 1
	switch {
	case place == 0:
		return Event{Type: NewPerson, Person: g.person(i, newestPerson)}
	case place <= auctionsInCycle:
		return Event{Type: NewAuction, Auction: g.auction(i, newestPerson, newestAuction)}
	default:
		return Event{Type: NewBid, Bid: g.bid(i, newestPerson, newestAuction)}
	}
}

func (g *generator) person(i, number int64) *Person {
	p := &Person{
		ID:           firstID + number,
		Name:         pick(g, firstNames) + " " + pick(g, lastNames),
		EmailAddress: g.text(7, ' ') + "@" + g.text(5, ' ') + ".com",
		CreditCard:   fmt.Sprintf("%04d %04d %04d %04d", g.below(10_000), g.below(10_000), g.below(10_000), g.below(10_000)),
		City:         pick(g, cities),
		State:        pick(g, states),
		DateTime:     g.timeOf(i),
	}
	p.Extra = g.pad(8+len(p.Name)+len(p.EmailAddress)+len(p.CreditCard)+len(p.City)+len(p.State), 200)
	return p
}

func (g *generator) auction(i, newestPerson, number int64) *Auction {
	seller := newestPerson / hotEvery * hotEvery
	if g.below(4) == 0 {
		seller = g.anyPerson(newestPerson)
	}
	// On average an auction lasts until auctionsInFlight more have begun.
	meanLength := g.timeOf(i+auctionsInFlight*cycle/auctionsInCycle) - g.timeOf(i)
	a := &Auction{
		ID:          firstID + number,
		ItemName:    g.text(20, ' '),
		Description: g.text(100, ' '),
		InitialBid:  g.price(),
		DateTime:    g.timeOf(i),
		Expires:     g.timeOf(i) + 1 + g.below(max(2*meanLength, 1)),
		Seller:      firstID + seller,
		Category:    firstCategory + g.below(categories),
	}
	a.Reserve = a.InitialBid + g.price()
	a.Extra = g.pad(48+len(a.ItemName)+len(a.Description), 500)
	return a
}

func (g *generator) bid(i, newestPerson, newestAuction int64) *Bid {
	auction := newestAuction / hotEvery * hotEvery
	if g.below(2) == 0 {
		oldest := max(newestAuction-auctionsInFlight, 0)
		auction = oldest + g.below(newestAuction-oldest+1+idLead)
	}
	bidder := newestPerson/hotEvery*hotEvery + 1
	if g.below(4) == 0 {
		bidder = g.anyPerson(newestPerson)
	}
	channels := g.named
	if g.below(2) == 0 {
		channels = g.numbered
	}
	c := pick(g, channels)
	return &Bid{
		Auction: firstID + auction, Bidder: firstID + bidder, Price: g.price(),
		Channel: c.name, URL: c.url, DateTime: g.timeOf(i), Extra: g.pad(32, 100), Seq: i,
	}
}

func (g *generator) timeOf(i int64) int64 { return g.start + i*1000/g.rate }

func (g *generator) below(n int64) int64 { return g.random.Int64N(n) }

func pick[T any](g *generator, from []T) T { return from[g.random.IntN(len(from))] }

func (g *generator) anyPerson(newest int64) int64 {
	active := min(newest+1, activePersons)
	return newest + 1 - active + g.below(active+idLead)
}

// price is log-uniform from 100 to 100,000,000.
func (g *generator) price() int64 { return int64(math.Round(100 * math.Pow(10, 6*g.random.Float64()))) }

func (g *generator) letter() byte { return 'a' + byte(g.below(26)) }

// text returns fewer than limit characters, of which one in 13 is the separator.
func (g *generator) text(limit int64, separator byte) string {
	text := make([]byte, 3+g.below(limit-3))
	for i := range text {
		text[i] = separator
		if g.below(13) > 0 {
			text[i] = g.letter()
		}
	}
	return strings.TrimSpace(string(text))
}

func (g *generator) url() string {
	return "https://www.nexmark.com/" + g.text(5, '_') + "/" + g.text(5, '_') + "/" + g.text(5, '_') + "/item.htm?query=1"
}

// pad returns the letters that bring an event of the used size to the target, give or take a fifth of them.
func (g *generator) pad(used, target int) string {
	length := max(target-used, 0)
	if spread := (length + 2) / 5; spread > 0 {
		length += g.random.IntN(2*spread) - spread
	}
	from := g.random.IntN(len(g.letters) - length)
	return g.letters[from : from+length]
}
