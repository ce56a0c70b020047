package watermark

import "slices"

// maxEntries bounds what is remembered about one partition for a reader that is behind.
const maxEntries = 64

// Queue holds the progress of one partition at offsets that its reader has yet to reach.
// The zero value knows of none. One goroutine at a time may use it.
type Queue struct {
	reached *Progress
	ahead   []entry[*Progress]
}

// entry is something that is true of a partition at an end offset.
type entry[T any] struct {
	end   int64
	value T
}

// Push adds the progress that holds from an offset on. Offsets must not go back, and p must not change.
func (q *Queue) Push(end int64, p *Progress) {
	if last := len(q.ahead) - 1; last >= 0 && q.ahead[last].end == end {
		q.ahead[last].value = p
		return
	}
	q.ahead = append(makeRoom(q.ahead), entry[*Progress]{end: end, value: p})
}

// makeRoom drops the entry of a full list that leaves the smallest gap, so that those left are spread over all that
// is unread. That only delays what a reader learns. The first stays, so a reader that waits for it is never put off.
func makeRoom[T any](entries []entry[T]) []entry[T] {
	if len(entries) < maxEntries {
		return entries
	}
	gapWithout := func(i int) int64 { return entries[i+1].end - entries[i-1].end }
	drop := 1
	for i := 2; i < len(entries)-1; i++ {
		if gapWithout(i) < gapWithout(drop) {
			drop = i
		}
	}
	return slices.Delete(entries, drop, drop+1)
}

// Due reports whether a reader at a position has new progress to take.
func (q *Queue) Due(position int64) bool { return len(q.ahead) > 0 && q.ahead[0].end <= position }

// Advance moves the reader to a position, and returns the progress there.
func (q *Queue) Advance(position int64) Progress {
	for q.Due(position) {
		q.reached = q.ahead[0].value
		q.ahead = q.ahead[1:]
	}
	return q.At(position)
}

// At returns the progress that a reader would have at a position, without moving it.
func (q *Queue) At(position int64) Progress {
	found := q.reached
	for _, e := range q.ahead {
		if e.end > position {
			break
		}
		found = e.value
	}
	if found == nil {
		return unknown()
	}
	return *found
}

// Arrivals remembers, for each record of a partition, a stamp by which it was in the log.
// The zero value is ready. One goroutine at a time may use it.
type Arrivals struct {
	end     int64
	entries []entry[Arrival]
}

// Arrival is a moment, as a stamp and on the wall clock.
type Arrival struct{ Stamp, Wall int64 }

// IsNew reports whether an end offset is past all that have been noted.
func (a *Arrivals) IsNew(end int64) bool { return end > a.end }

// Note says that the records before a new end offset had arrived at a moment.
func (a *Arrivals) Note(end int64, at Arrival) {
	a.end = end
	a.entries = append(makeRoom(a.entries), entry[Arrival]{end: end, value: at})
}

// Of returns the arrival of a record that has been noted, and forgets the records before it.
func (a *Arrivals) Of(offset int64) Arrival {
	for len(a.entries) > 1 && a.entries[0].end <= offset {
		a.entries = a.entries[1:]
	}
	return a.entries[0].value
}

// Oldest follows the least timestamp among the records in a queue. The zero value is ready.
type Oldest struct {
	// candidates are the records that have no older one behind them, so both fields rise.
	candidates []candidate
}

type candidate struct{ offset, time int64 }

// Push adds a record at the back of the queue.
func (o *Oldest) Push(offset, time int64) {
	for len(o.candidates) > 0 && o.candidates[len(o.candidates)-1].time >= time {
		o.candidates = o.candidates[:len(o.candidates)-1]
	}
	o.candidates = append(o.candidates, candidate{offset: offset, time: time})
}

// From returns the least timestamp from an offset on, and forgets the records before it.
func (o *Oldest) From(offset int64) int64 {
	for len(o.candidates) > 0 && o.candidates[0].offset < offset {
		o.candidates = o.candidates[1:]
	}
	if len(o.candidates) == 0 {
		return Unbounded
	}
	return o.candidates[0].time
}
