package worker

import (
	"math"
	"time"
)

// commitRate sizes a worker's commits so that each is written well within its timeout, whatever the brokers' quotas (KIP-219).
//
// A broker lets a client spend about ten seconds of its quota at once, and only then throttles it. So how long one
// commit took says nothing, but what passed in the last ten seconds is a rate that the quota allows, give or take that
// burst. Without a quota the limit grows by a part with each commit, and soon leaves the memory budget to decide.
//
// Sizes are those of a worker's load, and not bytes on the wire. The two need only keep their proportion.
type commitRate struct {
	// recent is the load that had been committed by recentAt. Its older parts count for less.
	recent   float64
	recentAt time.Time
	sealedAt time.Time
}

const (
	// quotaWindow is the span over which a broker measures a client, by default.
	quotaWindow = 10 * time.Second
	// throttleMemory is how long a worker reckons with a quota that it has met.
	throttleMemory = 5 * time.Minute
	// assumedRate, in bytes a second, is what Kafka is trusted to take until a broker says otherwise.
	assumedRate = 512 << 10
	// smallestCommit keeps a throttled worker moving.
	smallestCommit = 128 << 10
)

func (r *commitRate) sealed(now time.Time) { r.sealedAt = now }

func (r *commitRate) committed(now time.Time, load int) {
	r.recent = r.recentBy(now) + float64(load)
	r.recentAt = now
}

func (r *commitRate) recentBy(now time.Time) float64 {
	return r.recent * math.Exp(-now.Sub(r.recentAt).Seconds()/quotaWindow.Seconds())
}

// limit returns the load that the next commit may have.
func (r *commitRate) limit(now, throttledAt time.Time, timeout time.Duration) int {
	inTimeout := r.recentBy(now) / quotaWindow.Seconds() * timeout.Seconds()
	if now.Sub(throttledAt) < throttleMemory {
		// While the burst is in the broker's window, each wait is longer than the one before.
		return max(int(inTimeout/8), smallestCommit)
	}
	// Work that gathers slowly is no backlog, and must not cut a long commit interval short.
	gathered := now.Sub(r.sealedAt).Seconds() * assumedRate
	return int(max(inTimeout/4, assumedRate) + gathered)
}
