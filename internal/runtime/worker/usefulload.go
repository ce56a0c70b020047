package worker

import "time"

const (
	// smallestUsefulLoad spreads the CPU time of a commit's own requests.
	smallestUsefulLoad = 4 << 20
	// loadPerMillisecond, of a round trip, is a few times what a worker can make while a commit waits for its several.
	loadPerMillisecond = 2 << 20
	// coalescingFactor is how much load each byte of changed rows is worth waiting for.
	coalescingFactor = 8
)

// usefulLoad returns the load, within a budget, past which a commit with so many bytes of changed rows gains little.
//
// A large commit is good for two things: it folds more updates into each changed row, and it spreads its round trips
// over more records. Past that, it only costs memory, which the garbage collector doubles. A part of the budget
// always counts as useful, so that a larger one still helps a worker that has very many partitions.
func usefulLoad(budget, coalescing int, roundTrip time.Duration) int {
	useful := max(smallestUsefulLoad, int64(budget)/4, roundTrip.Milliseconds()*loadPerMillisecond)
	return int(min(useful+coalescingFactor*int64(coalescing), int64(budget)))
}
