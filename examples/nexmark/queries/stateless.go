package queries

import (
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/examples/nexmark/events"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// q0 passes each bid on. It measures the cost of reading and writing.
func q0(b *streams.Builder, t Topics) {
	write(readBids[bidRow](b, t), t)
}

// thousandths is an exact decimal with three places. A float64 would round it.
type thousandths int64

func euros(price int64) thousandths { return thousandths(price * 908) }

// MarshalJSON writes a JSON number.
func (n thousandths) MarshalJSON() ([]byte, error) {
	text := make([]byte, 0, 24)
	if n < 0 {
		text = append(text, '-')
		n = -n
	}
	text = strconv.AppendInt(text, int64(n/1000), 10)
	return append(text, '.', '0'+byte(n/100%10), '0'+byte(n/10%10), '0'+byte(n%10)), nil
}

// q1 converts each bid's price at a rate of 0.908. It shows exact arithmetic on money.
func q1(b *streams.Builder, t Topics) {
	type row struct {
		Auction  int64       `json:"auction"`
		Bidder   int64       `json:"bidder"`
		Price    thousandths `json:"price"`
		DateTime int64       `json:"dateTime"`
		Extra    string      `json:"extra"`
	}
	write(readBids[bidRow](b, t).MapValues(func(bid bidRow) row {
		return row{bid.Auction, bid.Bidder, euros(bid.Price), bid.DateTime, bid.Extra}
	}), t)
}

// q2 selects the bids in one auction of every 123.
func q2(b *streams.Builder, t Topics) {
	type row struct {
		Auction int64 `json:"auction"`
		Price   int64 `json:"price"`
	}
	write(readBids[offer](b, t).
		Filter(func(_ string, bid offer) bool { return bid.Auction%123 == 0 }).
		MapValues(func(bid offer) row { return row{bid.Auction, bid.Price} }), t)
}

// q10 writes each bid as a line of CSV, with the day and the minute by which a
// sink connector would file it. An output topic can hold any bytes.
func q10(b *streams.Builder, t Topics) {
	lines := readBids[bidRow](b, t).MapValues(func(bid bidRow) []byte {
		line := make([]byte, 0, 64+len(bid.Extra))
		for _, number := range []int64{bid.Auction, bid.Bidder, bid.Price, bid.DateTime} {
			line = append(strconv.AppendInt(line, number, 10), ',')
		}
		line = append(line, quoteCSV(bid.Extra)...)
		return utc(bid.DateTime).AppendFormat(line, ","+time.DateOnly+","+minuteLayout)
	})
	lines.To(streams.NewTopic(t.Results, serde.String(), serde.Bytes()))
}

func quoteCSV(field string) string {
	if !strings.ContainsAny(field, ",\"\r\n") {
		return field
	}
	return `"` + strings.ReplaceAll(field, `"`, `""`) + `"`
}

// q14 selects bids by their converted price, and labels them. What SQL needs a user-defined function for is plain Go.
func q14(b *streams.Builder, t Topics) {
	type row struct {
		Auction  int64       `json:"auction"`
		Bidder   int64       `json:"bidder"`
		Price    thousandths `json:"price"`
		TimeType string      `json:"bidTimeType"`
		DateTime int64       `json:"dateTime"`
		Extra    string      `json:"extra"`
		Cs       int         `json:"c_counts"`
	}
	const low, high thousandths = 1_000_000 * 1000, 50_000_000 * 1000
	write(readBids[bidRow](b, t).
		Filter(func(_ string, bid bidRow) bool { return low < euros(bid.Price) && euros(bid.Price) < high }).
		MapValues(func(bid bidRow) row {
			label := timeOfDay(utc(bid.DateTime).Hour())
			return row{bid.Auction, bid.Bidder, euros(bid.Price), label, bid.DateTime, bid.Extra, strings.Count(bid.Extra, "c")}
		}), t)
}

func timeOfDay(hour int) string {
	switch {
	case hour == 7 || hour == 19:
		return "otherTime"
	case 7 < hour && hour < 19:
		return "dayTime"
	default:
		return "nightTime"
	}
}

// q21 gives each bid the id of its channel, and drops those that have none.
func q21(b *streams.Builder, t Topics) {
	type row struct {
		Auction   int64  `json:"auction"`
		Bidder    int64  `json:"bidder"`
		Price     int64  `json:"price"`
		Channel   string `json:"channel"`
		ChannelID string `json:"channel_id"`
		hasID     bool
	}
	write(readBids[events.Bid](b, t).
		MapValues(func(bid events.Bid) row {
			id, found := channelID(bid.Channel, bid.URL)
			return row{bid.Auction, bid.Bidder, bid.Price, bid.Channel, id, found}
		}).
		Filter(func(_ string, r row) bool { return r.hasID }), t)
}

func channelID(channel, url string) (id string, found bool) {
	for i, name := range []string{"apple", "google", "facebook", "baidu"} {
		if strings.EqualFold(channel, name) {
			return strconv.Itoa(i), true
		}
	}
	for parameter := range strings.SplitSeq(url, "&") {
		if id, found := strings.CutPrefix(parameter, "channel_id="); found {
			return id, true
		}
	}
	return "", false
}

// q22 gives the first three directories of each bid's URL.
func q22(b *streams.Builder, t Topics) {
	type row struct {
		Auction int64  `json:"auction"`
		Bidder  int64  `json:"bidder"`
		Price   int64  `json:"price"`
		Channel string `json:"channel"`
		Dir1    string `json:"dir1"`
		Dir2    string `json:"dir2"`
		Dir3    string `json:"dir3"`
	}
	write(readBids[events.Bid](b, t).MapValues(func(bid events.Bid) row {
		var pieces [6]string // The scheme, nothing, the host, and the directories.
		for i, rest := 0, bid.URL; i < len(pieces); i++ {
			pieces[i], rest, _ = strings.Cut(rest, "/")
		}
		return row{bid.Auction, bid.Bidder, bid.Price, bid.Channel, pieces[3], pieces[4], pieces[5]}
	}), t)
}
