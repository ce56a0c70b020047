package typedstore

import (
	"github.com/millrace/millrace/serde"
)

// tally counts a key's records once for a run of its sliding windows, where adding to each would cost as many steps as
// there are windows. A row in the run is dirty, and holds its own count less the tally's. It is settled, which gives it
// its true count, time and headers, before anything else reads it.
type tally struct {
	// The run is the present rows that are placed from first to last.
	first, last int64
	count       int64
	// time and headers are those of the latest record.
	time    int64
	headers []serde.Header
}

// CountFrom adds one to all of a key's present rows from a place on, whose values are int64s, and reports true. It can do that in
// constant time if the record is the key's latest, and updates are not forwarded one by one. Otherwise it reports false and adds nothing.
//
// After true, the values and times of those rows must not be read through [KeyWindows], but none has a later time than this record.
func (c *WindowCache) CountFrom(k *KeyWindows, first, time int64, headers []serde.Header) (bool, error) {
	if !c.mayTally(k, first, time) {
		c.settleBefore(k, noPlace)
		return false, nil
	}
	if k.tally == nil {
		k.tally = &tally{first: noPlace}
		c.tallied = append(c.tallied, k)
	}
	c.noteWrite()
	c.settleBefore(k, first)
	t := k.tally
	earlier, later := k.rows[k.Search(first):k.Search(t.first)], k.rows[k.Search(max(t.first, t.last+1)):]
	for _, joining := range [...][]placedRow{earlier, later} {
		for _, placed := range joining {
			if err := c.joinTally(placed.row, t); err != nil {
				return false, err
			}
		}
	}
	*t = tally{first: first, last: k.rows[len(k.rows)-1].place, count: t.count + 1, time: time, headers: headers}
	return true, nil
}

func (c *WindowCache) mayTally(k *KeyWindows, first, time int64) bool {
	rows := k.rows
	if len(rows) < longRun || rows[len(rows)-longRun].place < first || c.scope.WriteThrough || c.rows.listener.Each {
		return false
	}
	latest := rows[len(rows)-1].row
	return k.completeFrom <= first && latest.Present && latest.Start <= time && latest.Time <= time &&
		(k.tally == nil || k.tally.time <= time)
}

func (c *WindowCache) joinTally(row *WindowRow, t *tally) error {
	if !row.Present {
		return nil
	}
	if err := c.EditRow(row); err != nil {
		return err
	}
	*row.Value.(*int64) -= t.count
	c.markDirty(row)
	return nil
}

// settleAt settles the row at a place, and keeps a row that is made there out of the run.
func (c *WindowCache) settleAt(k *KeyWindows, place int64) {
	if k.tally != nil && place <= k.tally.last {
		c.settleBefore(k, place+1)
	}
}

// settleBefore takes the rows before a place out of the key's run.
func (c *WindowCache) settleBefore(k *KeyWindows, place int64) {
	t := k.tally
	if t == nil || place <= t.first {
		return
	}
	// Latest first, as a record updates them.
	for i := k.Search(min(place, t.last+1)) - 1; i >= 0 && k.rows[i].place >= t.first; i-- {
		if row := k.rows[i].row; row.Present {
			*row.Value.(*int64) += t.count
			row.Time = max(row.Time, t.time)
			c.keepHeaders(row, t.headers)
			row.written = false
			c.markDirty(row)
		}
	}
	t.first = place
}

// endTallies settles every row, ahead of a flush.
func (c *WindowCache) endTallies() {
	for _, k := range c.tallied {
		c.settleBefore(k, noPlace)
		k.tally = nil
		c.unordered = true // Its rows are listed by when they were settled, which is later than their last record.
	}
	c.tallied = nil
}
