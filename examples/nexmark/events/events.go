// Package events is the input of the Nexmark benchmark: an online auction site's
// persons, auctions and bids, and a seeded generator of them.
//
// Prices are whole cents, and times are milliseconds since the Unix epoch.
package events

import "time"

// Type says which member an [Event] has.
type Type int

// The three types of event.
const (
	NewPerson Type = iota
	NewAuction
	NewBid
)

// Event is one record of the input topic. It has exactly one of its three pointers.
type Event struct {
	Type    Type     `json:"event_type"`
	Person  *Person  `json:"person,omitzero"`
	Auction *Auction `json:"auction,omitzero"`
	Bid     *Bid     `json:"bid,omitzero"`
}

// Time returns when the event happened, which is also its record's timestamp.
func (e Event) Time() time.Time {
	switch e.Type {
	case NewPerson:
		return time.UnixMilli(e.Person.DateTime)
	case NewAuction:
		return time.UnixMilli(e.Auction.DateTime)
	default:
		return time.UnixMilli(e.Bid.DateTime)
	}
}

// Person is someone who has registered to sell or to bid. Extra, here and below, is padding.
type Person struct {
	ID           int64  `json:"id"`
	Name         string `json:"name"`
	EmailAddress string `json:"emailAddress"`
	CreditCard   string `json:"creditCard"`
	City         string `json:"city"`
	State        string `json:"state"`
	DateTime     int64  `json:"dateTime"`
	Extra        string `json:"extra"`
}

// Auction is an item on sale from DateTime to Expires. It may come before its seller does.
type Auction struct {
	ID          int64  `json:"id"`
	ItemName    string `json:"itemName"`
	Description string `json:"description"`
	InitialBid  int64  `json:"initialBid"`
	Reserve     int64  `json:"reserve"`
	DateTime    int64  `json:"dateTime"`
	Expires     int64  `json:"expires"`
	Seller      int64  `json:"seller"`
	Category    int64  `json:"category"`
	Extra       string `json:"extra"`
}

// Bid is an offer in an auction. It may come before the auction begins, or after it expires.
type Bid struct {
	Auction  int64  `json:"auction"`
	Bidder   int64  `json:"bidder"`
	Price    int64  `json:"price"`
	Channel  string `json:"channel"`
	URL      string `json:"url"`
	DateTime int64  `json:"dateTime"`
	Extra    string `json:"extra"`
	// Seq is the event's number in the whole input. It orders the bids of one millisecond.
	Seq int64 `json:"seq"`
}

// SideRow is a row of the fixed table that q13 looks bids up in.
type SideRow struct {
	Key   int64  `json:"key"`
	Value string `json:"value"`
}
