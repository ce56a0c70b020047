package fetch

import (
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// Cursor reads one partition's committed records. One goroutine at a time may
// call Next; any may call the rest.
type Cursor struct {
	record.TopicPartition
	fetcher *Fetcher
	id      cluster.TopicID
	wake    func()
	decoder decoder
	current *segment
	// arrivedAt is that of the last segment that Next has read from.
	arrivedAt time.Time

	// The fetcher's lock guards the rest.
	queue []*segment
	held  int
	// next is the offset to fetch; need, the size of the batch there, if known.
	next   int64
	need   int
	epochs epochHistory
	// route is nil until metadata names a leader.
	route *route
	// pausing keeps a cursor that has met an error from getting a route. Pause is the last such wait, or zero after an answer.
	pausing bool
	pause   time.Duration
	// served orders partitions in a request, so that none is always last.
	served   uint64
	observed Observation
	// observedAt is observed.At on the monotonic clock. Polled says that the ends come from polls of
	// the leader, and endsWanted that the reader waits for the next.
	observedAt         time.Time
	polled, endsWanted bool
	err                error
	// progressAt is when the cursor last got records, or had none to get. Obstacle is what has been in its way since.
	progressAt time.Time
	obstacle   error
}

// Source is a [Cursor] as its readers see it, so that their tests need no broker.
type Source interface {
	Next() (records []record.Raw, ok bool, err error)
	Position() int64
	EpochAt(offset int64) record.LeaderEpoch
	ArrivedAt() time.Time
	Observed() Observation
	ObservedSince(time.Time) Observation
	Close()
}

// Observation is where a partition's committed records ended at a moment.
type Observation struct {
	// End is the last stable offset, or -1 before the first answer. It is never short of the
	// leader's at that moment, even if the records come from a follower.
	End int64
	// HighWatermark is past End while a transaction is open.
	HighWatermark int64
	// At is the wall time, in Unix milliseconds, at which the broker was asked.
	At int64
	// Listed is zero, or a last stable offset that was asked for since, while the buffer was full. It is only for lag.
	Listed int64
}

// OutOfRangeError says that a partition no longer has, or never had, an offset.
type OutOfRangeError struct {
	record.TopicPartition
	Offset int64
}

func (e *OutOfRangeError) Error() string {
	return fmt.Sprintf("%s has no offset %d", e.TopicPartition, e.Offset)
}

// TruncatedError says that a partition has lost records that were read, as in an unclean leader
// election. It wraps an [OutOfRangeError], since the log that had the offset is gone.
type TruncatedError struct {
	OutOfRangeError
	// At is the first offset that was lost.
	At int64
}

func (e *TruncatedError) Error() string {
	return fmt.Sprintf("%s was truncated to offset %d after it had been read up to %d", e.TopicPartition, e.At, e.Offset)
}

func (e *TruncatedError) Unwrap() error { return &e.OutOfRangeError }

// Next returns the next fetched records without waiting. They are valid until the
// next call. Ok is false when nothing is fetched. Otherwise Position has moved,
// though records may be empty, past transaction markers and aborted transactions.
func (c *Cursor) Next() (records []record.Raw, ok bool, err error) {
	d := &c.decoder
	from := d.position
	for d.recycle(); len(d.records) == 0; {
		if c.current == nil || d.finished(c.current) {
			c.current, err = c.fetcher.nextSegment(c)
			if c.current == nil {
				break
			}
			c.arrivedAt = c.current.arrivedAt
		}
		if err := d.read(c.current); err != nil {
			return nil, false, fmt.Errorf("%s is damaged at offset %d: %w: check the broker's disk", c.TopicPartition, d.position, err)
		}
	}
	if d.position > from {
		return d.records, true, nil // An error is sticky, and comes next time.
	}
	return nil, false, err
}

// Position returns the first offset that Next has not passed.
func (c *Cursor) Position() int64 { return c.decoder.position }

// Observed returns the latest word on the partition's end.
func (c *Cursor) Observed() Observation {
	c.fetcher.mu.Lock()
	defer c.fetcher.mu.Unlock()
	return c.observed
}

// ArrivedAt returns when the records that Next last gave came from the broker. It is for Next's goroutine.
func (c *Cursor) ArrivedAt() time.Time { return c.arrivedAt }

// ObservedSince is [Cursor.Observed] for a reader that must not miss records which were in the partition
// at a moment. A leader tells of those at once, but the ends of a partition that is read from a follower
// are polled. If the last poll is too old, End is -1, and the reader is notified after the next.
func (c *Cursor) ObservedSince(moment time.Time) Observation {
	c.fetcher.mu.Lock()
	defer c.fetcher.mu.Unlock()
	if !c.polled || !c.observedAt.Before(moment) {
		return c.observed
	}
	c.endsWanted = true
	if c.route != nil {
		c.route.leader.followers.endsWanted.Raise()
	}
	return Observation{End: -1}
}

// EpochAt returns the leader epoch to keep with an offset that the reader has reached, for
// [Fetcher.Resume]. The offset must not be lower than that of an earlier call.
func (c *Cursor) EpochAt(offset int64) record.LeaderEpoch {
	c.fetcher.mu.Lock()
	defer c.fetcher.mu.Unlock()
	c.epochs.forgetBefore(offset)
	return c.epochs[0].epoch
}

// Close stops fetching, and frees what is buffered.
func (c *Cursor) Close() {
	f := c.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	c.route = nil
	c.queue = nil
	delete(f.cursors, c)
}
