package events

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func collect(in Input) (partitions []int32, all []Event) {
	for partition, e := range in.All() {
		partitions = append(partitions, partition)
		all = append(all, e)
	}
	return partitions, all
}

func TestTheSeedDecidesTheEvents(t *testing.T) {
	_, first := collect(Input{Seed: 1, Events: 200, Partitions: 2})
	_, longer := collect(Input{Seed: 1, Events: 300, Partitions: 3})
	_, other := collect(Input{Seed: 2, Events: 200, Partitions: 2})
	if !reflect.DeepEqual(first[:200], longer[:200]) {
		t.Error("one seed gave different events")
	}
	if reflect.DeepEqual(first[:200], other[:200]) {
		t.Error("two seeds gave the same events")
	}
}

func TestEveryPartitionEndsWithEachTypeOfEventAMinuteLater(t *testing.T) {
	in := Input{Seed: 1, Events: 1234, Partitions: 4}
	partitions, all := collect(in)
	if len(all) != in.Len() || !slices.IsSortedFunc(all, func(a, b Event) int { return a.Time().Compare(b.Time()) }) {
		t.Fatalf("got %d events, want %d in order of time", len(all), in.Len())
	}
	for i, e := range all[in.Events:] {
		delay := e.Time().Sub(all[in.Events-1].Time())
		if partition := partitions[in.Events+i]; partition != int32(i/3) || e.Type != Type(i%3) || delay < time.Minute {
			t.Errorf("closing event %d has partition %d, type %d and a delay of %v", i, partition, e.Type, delay)
		}
	}
}

func TestSharesAreThoseOfNexmark(t *testing.T) {
	const events = 100_000
	_, all := collect(Input{Seed: 3, Events: events, Partitions: 1})
	counts := map[string]float64{}
	count := func(what string, holds bool) {
		if holds {
			counts[what]++
		}
	}
	for _, e := range all {
		count("persons", e.Person != nil)
		count("auctions", e.Auction != nil)
		count("auctions of a hot seller", e.Auction != nil && e.Auction.Seller%100 == 0)
		if b := e.Bid; b != nil {
			count("bids in a hot auction", b.Auction%100 == 0)
			count("bids of a hot bidder", b.Bidder%100 == 1)
			count("low bids", b.Price < 10_000)
			count("bids with a channel id", strings.Contains(b.URL, "&channel_id="))
		}
	}
	for what, share := range map[string]float64{
		"persons": 0.02, "auctions": 0.06, "auctions of a hot seller": 0.06 * 0.75, "bids in a hot auction": 0.92 * 0.5,
		"bids of a hot bidder": 0.92 * 0.75, "low bids": 0.92 / 3, "bids with a channel id": 0.92 * 0.45,
	} {
		if got := counts[what] / events; math.Abs(got/share-1) > 0.03 {
			t.Errorf("%s are %.4f of the events, want about %.4f", what, got, share)
		}
	}
}
