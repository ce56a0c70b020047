package audit

import (
	"fmt"

	"github.com/millrace/millrace/internal/test/live/release"
)

// checkBalances requires one update for each payment, from the release whose span holds it, and that each update
// adds just that payment to the one before. A restored copy begins with balances of its own, and may also
// update them with earlier payments that waited in a repartition topic.
func (a *Auditor) checkBalances(spans []Span, output []Output, restored bool) {
	amounts := map[int64]int64{}
	for _, p := range a.input {
		amounts[p.ID] = p.Amount
	}
	writers := map[int64]int{}
	latest := map[string]release.Tally{}
	for _, o := range of(release.Balances, output) {
		payment := o.Tally.Last
		if first, seen := writers[payment]; seen {
			a.find(&a.Duplicated, "payment %d came from release %d, and again from release %d", payment, first, o.Release)
		} else if before, seen := latest[o.Key]; seen || !restored {
			want := release.Tally{Count: before.Count + 1, Sum: before.Sum + amounts[payment]}
			a.compare(fmt.Sprintf("%s after payment %d", o.Key, payment), o.Tally, want)
		}
		writers[payment] = o.Release
		latest[o.Key] = o.Tally
	}
	for _, span := range spans {
		for _, p := range a.input {
			if writer, written := writers[p.ID]; span.holds(p) && (!written || writer != span.Release.Number) {
				a.find(&a.Lost, "payment %d, at offset %d of partition %d, did not come from release %d",
					p.ID, p.Offset, p.Partition, span.Release.Number)
			}
		}
	}
	for key, want := range a.tallies(func(p Payment) (string, bool) { return release.Key(release.Balances, p.Account), true }) {
		a.compare("the last of "+key, latest[key], want)
	}
}

// checkAddedStores requires that a release's updates of a row only grow, and end at the row's value at the end of its span.
func (a *Auditor) checkAddedStores(span Span, output []Output) {
	number := span.Release.Number
	for _, store := range span.Release.Added {
		latest := map[string]release.Tally{}
		for _, o := range of(store, output) {
			if o.Release != number {
				continue
			}
			if before := latest[o.Key]; o.Tally.Count <= before.Count {
				a.find(&a.Duplicated, "release %d wrote %s with %d payments after %d", number, o.Key, o.Tally.Count, before.Count)
			}
			latest[o.Key] = o.Tally
		}
		counted := func(p Payment) (string, bool) {
			return release.Key(store, p.Shop), !span.Since[store].follows(p) && span.To.follows(p)
		}
		for key, want := range a.tallies(counted) {
			a.compare(fmt.Sprintf("the last of %s from release %d", key, number), latest[key], want)
		}
	}
}
