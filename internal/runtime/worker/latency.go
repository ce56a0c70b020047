package worker

import "time"

// commitLatency keeps a worker's commits from growing larger than speed needs, though the budget has room for more.
//
// A large commit is good for two things: it folds more updates into each changed row, and it spreads
// its round trips over more records. Past that, it only costs memory, which the garbage collector doubles.
type commitLatency struct {
	// least is the shortest round trip so far, or zero. Longer ones may only have waited for a processor.
	least time.Duration
}

const (
	// smallestUsefulLoad spreads the CPU time of a commit's own requests.
	smallestUsefulLoad = 4 << 20
	// loadPerMillisecond, of a round trip, is a few times what a worker can make while a commit waits for its several.
	loadPerMillisecond = 2 << 20
	// coalescingFactor is how much load each byte of changed rows is worth waiting for.
	coalescingFactor = 8
)

func (l *commitLatency) observe(roundTrip time.Duration) {
	if l.least == 0 || roundTrip < l.least {
		l.least = roundTrip
	}
}

// usefulLoad returns the load, within a budget, past which a commit with so many bytes of changed rows gains little.
// A part of the budget always counts as useful, so that a larger one still helps a worker that has very many partitions.
func (l *commitLatency) usefulLoad(budget, coalescing int) int {
	useful := max(smallestUsefulLoad, int64(budget)/4, l.least.Milliseconds()*loadPerMillisecond)
	return int(min(useful+coalescingFactor*int64(coalescing), int64(budget)))
}
