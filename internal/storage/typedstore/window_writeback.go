package typedstore

import (
	"cmp"
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/serde"
)

// This file has how the changed rows of a [WindowCache] reach the store's bytes and its listener.

func (c *WindowCache) changed(row *WindowRow, time int64, headers []serde.Header) (err error) {
	row.Time = time
	c.keepHeaders(row, headers)
	row.written = false
	if !c.scope.WriteThrough {
		c.markDirty(row)
	}
	var encoded []byte
	if c.scope.WriteThrough || c.LogsNewRows && !row.logged {
		encoded, err = c.write(row)
	}
	if err == nil && (c.scope.WriteThrough || c.rows.listener.Each) {
		err = c.emit(row, encoded)
	}
	return err
}

func (c *WindowCache) keepHeaders(row *WindowRow, headers []serde.Header) {
	if (headers != nil || row.extra != nil) && c.rows.listener.Emit != nil {
		row.needExtra().headers = headers
	}
}

// resize notes the size of a row's value.
func (c *WindowCache) resize(row *WindowRow, size int) {
	growth := 2 * (size - int(row.size))
	if c.fixedSize || growth == 0 || !row.key.cached {
		return
	}
	row.size = int32(size)
	c.size += growth
	c.scope.CacheGrowth += max(growth, 0)
	if row.slot != 0 {
		c.dirtySize += growth
	}
}

// markDirty moves a row to the end of the dirty list, so that updates leave in the
// order of their last write, and in-order input stays in order.
func (c *WindowCache) markDirty(row *WindowRow) {
	if row.slot != 0 {
		c.dirty[row.slot-1] = nil
	} else {
		c.dirtyCount++
		c.dirtySize += c.footprint(row)
		c.scope.CacheGrowth += c.footprint(row)
		row.key.dirtyRows++
		if row.key.dirtyRows == 1 {
			c.dirtySize += row.key.footprint()
		}
	}
	if len(c.dirty) == cap(c.dirty) && len(c.dirty) > slotsPerDirtyRow*c.dirtyCount {
		c.compactDirty()
	}
	c.dirty = append(c.dirty, row)
	row.slot = int32(len(c.dirty))
}

// slotsPerDirtyRow is how sparse the dirty list gets before it is compacted rather than grown.
const slotsPerDirtyRow = 8

func (c *WindowCache) compactDirty() {
	c.dirty = slices.DeleteFunc(c.dirty, func(row *WindowRow) bool { return row == nil })
	c.renumberDirty()
}

func (c *WindowCache) renumberDirty() {
	for i, row := range c.dirty {
		row.slot = int32(i + 1)
	}
	c.spilled = 0
}

func (c *WindowCache) markClean(row *WindowRow) {
	c.dirty[row.slot-1] = nil
	row.slot = 0
	row.saves = 0
	c.dirtyCount--
	c.dirtySize -= c.footprint(row)
	row.key.dirtyRows--
	if row.key.dirtyRows == 0 {
		c.dirtySize -= row.key.footprint()
	}
}

// write brings bytes up to date with a row. It returns the value's bytes, which are valid until the cache is next used.
func (c *WindowCache) write(row *WindowRow) (encoded []byte, err error) {
	row.written = true
	if !row.Present {
		return nil, c.deleteStored(row)
	}
	if !row.key.cached {
		c.completeFrom = max(c.completeFrom, c.place(row)+1)
	}
	encoded, err = c.encode(row)
	if err != nil {
		return nil, err
	}
	c.resize(row, len(encoded))
	if row.logged {
		return encoded, c.rows.bytes.Put(c.rowKey(row), encoded, row.Time)
	}
	row.logged = true
	return encoded, c.rows.bytes.PutNew(c.rowKey(row), encoded, row.Time)
}

func (c *WindowCache) encode(row *WindowRow) (_ []byte, err error) {
	c.valueBuf, err = c.rows.values.Encode(c.valueBuf[:0], row.Value)
	return c.valueBuf, describe(c.rows.bytes, "encode a value", err)
}

// deleteStored removes a row from bytes. One that never reached them needs no tombstone.
func (c *WindowCache) deleteStored(row *WindowRow) error {
	if !row.logged {
		return nil
	}
	row.logged = false
	return c.rows.bytes.Delete(c.rowKey(row), row.Time)
}

// writeIfChanged writes a row ahead of the flush, which then only forwards it.
func (c *WindowCache) writeIfChanged(row *WindowRow) error {
	if row.slot == 0 || row.written {
		return nil
	}
	c.scope.UnrecoverableWrites++
	_, err := c.write(row)
	return err
}

// emit forwards a row's change. The bytes of its value may be nil.
func (c *WindowCache) emit(row *WindowRow, encoded []byte) (err error) {
	change := &c.change
	*change = record.Ref{Time: row.Time, NullValue: !row.Present}
	if row.extra != nil {
		change.Headers = row.extra.headers
		change.Old = row.extra.old
		row.extra = nil
	}
	if c.rows.listener.Emit == nil || c.HidesTransients && !row.Present && !row.existed {
		return nil
	}
	change.Key, err = c.decodedKey(row.key)
	if err == nil && row.Present {
		change.Value, err = c.lend(row, encoded)
	}
	if err != nil {
		return err
	}
	if c.forward != nil {
		return c.forward(row.Window, change)
	}
	return c.rows.listener.Emit(string(c.rowKey(row)), change)
}

// decodedKey points to a key that someone else may assign from, until the store is next used.
func (c *WindowCache) decodedKey(k *KeyWindows) (any, error) {
	if k.decoded != nil {
		return k.decoded, nil
	}
	if !c.rows.keys.Type.Flat {
		return c.keyCopy, c.rows.DecodeKey([]byte(k.encoded), c.keyCopy)
	}
	key := c.rows.keys.Type.New()
	if err := c.rows.DecodeKey([]byte(k.encoded), key); err != nil {
		return nil, err
	}
	k.decoded = key
	return key, nil
}

// spill writes changed rows to bytes, where scans see them, without forwarding.
func (c *WindowCache) spill() error {
	for _, k := range c.tallied {
		c.settleBefore(k, noPlace)
	}
	for ; c.spilled < len(c.dirty); c.spilled++ {
		if row := c.dirty[c.spilled]; row != nil {
			if err := c.writeIfChanged(row); err != nil {
				return err
			}
		}
	}
	return nil
}

// flush writes and forwards every changed row. One that is placed before expiredBefore is deleted from bytes instead.
func (c *WindowCache) flush(expiredBefore int64) error {
	c.endTallies()
	if c.unordered { // In-order input must stay in order.
		c.compactDirty()
		slices.SortStableFunc(c.dirty, func(a, b *WindowRow) int { return cmp.Compare(a.Time, b.Time) })
		c.renumberDirty()
		c.unordered = false
	}
	for _, row := range c.dirty {
		if row == nil {
			continue
		}
		if err := c.flushRow(row, expiredBefore); err != nil {
			return err
		}
	}
	c.dirty = c.dirty[:0]
	if cap(c.dirty) > slotsPerDirtyRow*c.size/c.Rows.size { // Or it would keep the room of its largest burst.
		c.dirty = nil
	}
	c.spilled = 0
	return nil
}

func (c *WindowCache) flushRow(row *WindowRow, expiredBefore int64) (err error) {
	c.markClean(row)
	var encoded []byte
	switch {
	case c.place(row) < expiredBefore:
		err = c.deleteStored(row)
	case !row.written:
		encoded, err = c.write(row)
	}
	if err == nil && !c.rows.listener.Each {
		c.scope.Time = row.Time
		err = c.emit(row, encoded)
	}
	if !row.Present {
		c.unlink(row)
	}
	return err
}

// sweep forgets up to so many rows that are placed before floor, and reports whether none is left. It deletes from bytes only
// those from completeFrom on: the store scans for the earlier ones. No row may be dirty.
func (c *WindowCache) sweep(floor int64, budget int) (finished bool, err error) {
	defer c.tidyQueues()
	for {
		k, place := c.expiring.first(0)
		if place >= floor || budget <= 0 {
			return place >= floor, nil
		}
		count := min(k.Search(floor), budget)
		budget -= count
		for _, placed := range k.rows[:count] {
			if placed.place < c.completeFrom {
				continue
			}
			if err := c.deleteStored(placed.row); err != nil {
				return false, err
			}
		}
		c.dropFirst(k, count)
	}
}
