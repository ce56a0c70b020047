package watermark

import (
	"math"

	"github.com/millrace/millrace/internal/base/record"
)

// Unbounded is the watermark of a path on which nothing is to come.
const Unbounded = math.MaxInt64

// Progress is what one poll found out about the records of a partition after some offset.
type Progress struct {
	// Stamp and Wall are the poll's.
	Stamp, Wall int64
	// Watermark bounds the timestamps of all records that are still to come.
	Watermark int64
	// BeforeHolds is Watermark without the results that the partition's own writers hold, which Oldest covers.
	BeforeHolds int64
	// CaughtUp is a stamp. All that was in the application's input by then has been processed
	// upstream, so that of its results only those which tasks hold back are still to come.
	CaughtUp int64
	// Held bounds the timestamps of those results. It leaves out what only new input could release.
	Held int64
	// Oldest is Held, with what only new input could release.
	Oldest int64
	// QuietFor is how long, in milliseconds, no task upstream has had anything to do.
	QuietFor int64
	// Ahead is the most by which steps upstream move timestamps forward.
	Ahead int64
	// Approximate says that a step upstream changes timestamps by an amount that is not known.
	Approximate bool
	// Unreported lists the writers whose held results Watermark does not cover. They run format
	// version 1, and tell of those only in a [Record].
	Unreported []int32
}

// unknown is the progress of a partition that no poll has told of.
func unknown() Progress {
	return Progress{Watermark: record.NoTime, BeforeHolds: record.NoTime, Held: record.NoTime, Oldest: record.NoTime}
}

// finished is the progress of no partition at all, from which [Progress.limit] starts.
func finished(poll Poll) Progress {
	return Progress{
		Stamp: poll.Stamp, Wall: poll.Wall, Watermark: Unbounded, BeforeHolds: Unbounded, CaughtUp: poll.Stamp,
		Held: Unbounded, Oldest: Unbounded, QuietFor: math.MaxInt64,
	}
}

// limit holds p back to other.
func (p *Progress) limit(other Progress) {
	p.Watermark = min(p.Watermark, other.Watermark)
	p.BeforeHolds = min(p.BeforeHolds, other.BeforeHolds)
	p.CaughtUp = min(p.CaughtUp, other.CaughtUp)
	p.Held = min(p.Held, other.Held)
	p.Oldest = min(p.Oldest, other.Oldest)
	p.QuietFor = min(p.QuietFor, other.QuietFor)
	p.Ahead = max(p.Ahead, other.Ahead)
	p.Approximate = p.Approximate || other.Approximate
}

// InInputTime returns how far the application's input must have come for the partition to have a record of some time.
func (p *Progress) InInputTime(time int64) int64 {
	if p.Stamp == 0 {
		return record.NoTime
	}
	return Add(time, -p.Ahead)
}

// Add moves a watermark by a shift. One that is unknown or unbounded stays so.
func Add(watermark, shift int64) int64 {
	if watermark == record.NoTime || watermark == Unbounded {
		return watermark
	}
	return max(watermark+shift, record.NoTime)
}
