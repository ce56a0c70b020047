// Package throttle shares a rate of records between the readers of partitions, and
// estimates how long they have left.
//
// The runtime reads through it. Whoever takes a rate from a user calls [Check].
package throttle

import (
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/millrace/millrace/internal/base/record"
)

const (
	// A reader reserves one slice of a second's records at a time, so that readers take turns.
	slicesPerSecond = 200
	// burstsPerSecond sets the unused allowance that is kept, to make up for late wake-ups.
	burstsPerSecond = 10
	// recheck bounds how long a waiting reader takes to notice another limit.
	recheck = 100 * time.Millisecond
)

const maxRate = 1_000_000_000

// Check refuses a rate that is out of range.
func Check(name string, perSecond int) error {
	if perSecond < 0 || perSecond > maxRate {
		return fmt.Errorf("%s is %d: use 1 to %d records a second, or 0 for no limit", name, perSecond, maxRate)
	}
	return nil
}

// Limiter is a rate that can change at any time. The zero value has no limit.
type Limiter struct{ bucket atomic.Pointer[rate.Limiter] }

// Set changes the records per second. Zero is no limit. Calls must not overlap.
func (l *Limiter) Set(perSecond int) {
	if perSecond == l.Rate() {
		return
	}
	var bucket *rate.Limiter
	if perSecond > 0 {
		// A new bucket voids the reservations at the old rate. It starts empty, or each change would be a burst.
		bucket = rate.NewLimiter(rate.Limit(perSecond), max(perSecond/burstsPerSecond, 1))
		bucket.AllowN(time.Now(), bucket.Burst())
	}
	l.bucket.Store(bucket)
}

// Rate returns the records per second, or zero.
func (l *Limiter) Rate() int {
	if bucket := l.bucket.Load(); bucket != nil {
		return int(bucket.Limit())
	}
	return 0
}

// Source is a partition's records, as a fetch.Cursor gives them.
type Source interface {
	Next() (records []record.Raw, ok bool, err error)
	Position() int64
}

// Reader is a Source that keeps to a limit. It never blocks, and its position never
// passes a record that it holds back, so to its caller the partition merely lags.
type Reader struct {
	source  Source
	limiter *Limiter
	notify  func()
	timer   *time.Timer

	position    int64
	held        []record.Raw
	reservation reservation
}

// reservation lets a number of the held records pass at a time in the future.
type reservation struct {
	bucket  *rate.Limiter
	records int
	at      time.Time
}

// NewReader limits a source, unless limiter is nil. Notify is called, from any
// goroutine, when Next is worth calling again.
func NewReader(source Source, limiter *Limiter, notify func()) *Reader {
	return &Reader{source: source, limiter: limiter, notify: notify, position: source.Position()}
}

// Next implements [Source].
func (r *Reader) Next() (records []record.Raw, ok bool, err error) {
	if len(r.held) == 0 {
		r.held, ok, err = r.source.Next()
		if !ok {
			return nil, false, err
		}
	}
	count := r.allowance()
	if count == 0 && len(r.held) > 0 {
		return nil, false, nil
	}
	records = r.held[:count]
	r.held = r.held[count:]
	if len(r.held) > 0 {
		r.position = r.held[0].Offset
	} else {
		r.position = r.source.Position()
	}
	return records, true, nil
}

// allowance returns how many of the held records may pass now.
func (r *Reader) allowance() int {
	if r.limiter == nil || len(r.held) == 0 {
		return len(r.held)
	}
	bucket := r.limiter.bucket.Load()
	if bucket == nil {
		return len(r.held)
	}
	now := time.Now()
	if r.reservation.bucket != bucket {
		records := min(len(r.held), max(int(bucket.Limit())/slicesPerSecond, 1))
		r.reservation = reservation{bucket: bucket, records: records, at: now.Add(bucket.ReserveN(now, records).DelayFrom(now))}
	}
	if wait := r.reservation.at.Sub(now); wait > 0 {
		r.wakeAfter(min(wait, recheck))
		return 0
	}
	records := r.reservation.records
	r.reservation = reservation{}
	return records
}

func (r *Reader) wakeAfter(wait time.Duration) {
	if r.timer == nil {
		r.timer = time.AfterFunc(wait, r.notify)
	} else {
		r.timer.Reset(wait)
	}
}

// Position implements [Source].
func (r *Reader) Position() int64 { return r.position }

// Unlimit frees the reader from its limiter for good.
func (r *Reader) Unlimit() { r.limiter = nil }
