package worker

import "time"

// commitLatency keeps a worker's commits from growing larger than speed needs, though the budget has room for more.
//
// A large commit is good for two things: it folds more updates into each changed row, and it spreads
// its round trips over more records. Past that, it only costs memory, which the garbage collector doubles.
type commitLatency struct {
	// least is the shortest time that a commit of records has taken, or zero. It stands for the round trips.
	least time.Duration
}

const (
	// smallestUsefulLoad spreads the CPU time of a commit's own requests.
	smallestUsefulLoad = 4 << 20
	// loadPerMillisecond, of round trips, is a few times what a worker can make in that time.
	loadPerMillisecond = 512 << 10
	// coalescingFactor is how much load each byte of changed rows is worth waiting for.
	coalescingFactor = 8
)

func (l *commitLatency) committed(took time.Duration) {
	if l.least == 0 || took < l.least {
		l.least = took
	}
}

// usefulLoad returns the load, within a budget, past which a commit with so many bytes of changed rows gains little.
// A part of the budget always counts as useful, so that a larger one still helps a worker that has very many partitions.
func (l *commitLatency) usefulLoad(budget, coalescing int) int {
	useful := max(smallestUsefulLoad, int64(budget)/4, l.least.Milliseconds()*loadPerMillisecond)
	return int(min(useful+coalescingFactor*int64(coalescing), int64(budget)))
}
