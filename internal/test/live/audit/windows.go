package audit

import (
	"slices"
	"time"

	"github.com/millrace/millrace/internal/test/live/release"
)

// checkWindows requires that each final result is whole and comes once. Over a run of releases with the same window,
// every window must come that was still open where the first took over, and had closed where the last ended.
func (a *Auditor) checkWindows(spans []Span, output []Output) {
	written := map[string]Output{}
	for _, o := range of(release.Sales, output) {
		if first, seen := written[o.Key]; seen {
			a.find(&a.Duplicated, "%s came from release %d, and again from release %d", o.Key, first.Release, o.Release)
		}
		written[o.Key] = o
	}
	for len(spans) > 0 {
		size := spans[0].Release.Window()
		same := 1
		for same < len(spans) && spans[same].Release.Window() == size {
			same++
		}
		a.takeWindows(size, spans[0].From, spans[same-1].To, written)
		spans = spans[same:]
	}
	for key, o := range written {
		a.find(&a.Duplicated, "%s came from release %d, and the input has no such window", key, o.Release)
	}
}

// takeWindows checks the windows of one size, and removes them from written.
func (a *Auditor) takeWindows(size time.Duration, from, to Cut, written map[string]Output) {
	// A step's clock at a cut lies between the times of the slowest partition and the fastest.
	openAfter := slices.MaxFunc(a.timesAt(from), time.Time.Compare)
	closedBy := slices.MinFunc(a.timesAt(to), time.Time.Compare)
	closes := map[string]time.Time{}
	windows := a.tallies(func(p Payment) (string, bool) {
		millis := p.Time.UnixMilli()
		start := time.UnixMilli(millis - millis%size.Milliseconds())
		key := release.Key(release.Sales, release.WindowRow(p.Shop, start, size))
		closes[key] = start.Add(size + release.Grace)
		return key, true
	})
	for key, want := range windows {
		o, came := written[key]
		delete(written, key)
		if came {
			a.compare(key, o.Tally, want)
		} else if closes[key].After(openAfter) && !closes[key].After(closedBy) {
			a.find(&a.Lost, "%s never came", key)
		}
	}
}

// timesAt returns the time of each partition's last payment before a cut.
func (a *Auditor) timesAt(cut Cut) []time.Time {
	times := make([]time.Time, len(cut))
	for _, p := range a.input {
		if cut.follows(p) && p.Time.After(times[p.Partition]) {
			times[p.Partition] = p.Time
		}
	}
	return times
}
