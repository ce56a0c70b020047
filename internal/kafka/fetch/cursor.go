package fetch

import (
	"fmt"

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

	// The fetcher's lock guards the rest.
	queue []*segment
	held  int
	// next is the offset to fetch; need, the size of the batch there, if known.
	next int64
	need int
	// leader is noLeader until metadata names one.
	leader, leaderEpoch int32
	inFlight, closed    bool
	// served orders partitions in a request, so that none is always last.
	served   uint64
	observed Observation
	err      error
}

// Source is a [Cursor] as its readers see it, so that their tests need no broker.
type Source interface {
	Next() (records []record.Raw, ok bool, err error)
	Position() int64
	Observed() Observation
	Close()
}

// Observation is where a partition's committed records ended at a moment.
type Observation struct {
	// End is the last stable offset, or -1 before the first answer.
	End int64
	// HighWatermark is past End while a transaction is open.
	HighWatermark int64
	// At is the wall time, in Unix milliseconds, at which the broker was asked.
	At int64
}

// OutOfRangeError says that a partition no longer has, or never had, an offset.
type OutOfRangeError struct {
	record.TopicPartition
	Offset int64
}

func (e *OutOfRangeError) Error() string {
	return fmt.Sprintf("%s has no offset %d", e.TopicPartition, e.Offset)
}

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

// Close stops fetching, and frees what is buffered.
func (c *Cursor) Close() {
	f := c.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	c.closed = true
	c.queue = nil
	delete(f.cursors, c)
}
