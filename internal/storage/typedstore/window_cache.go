package typedstore

import (
	"math"
	"slices"
	"unsafe"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/serde"
)

// WindowCache is the write-back cache of a windowed aggregate. It keeps each key's rows together and in order
// of time, so that one look-up finds all the windows which a record touches.
//
// It evicts the earliest rows first, and so has every row of the store from some place on. From there a key or
// a window that is new needs no read, and rows close and expire with no scan.
type WindowCache struct {
	WindowCacheConfig
	store *AnyWindows
	// rows has the store's bytes, codecs and listener. Its own cache stays empty.
	rows  *AnyKV
	scope *Scope
	// fixedSize says that a value refers to no other memory, and so needs no weighing.
	fixedSize bool

	// forward, if set, takes the place of the listener's Emit.
	forward func(Window, *record.Ref) error

	keys map[string]*KeyWindows
	// completeFrom is the place from which every row of the store is cached.
	completeFrom      int64
	expiring, closing windowQueue
	// closed is the rows of the place that is being visited, in order. They have left the closing queue.
	closed []closedRow

	// dirty is in order of latest write. Rewritten rows leave nil behind.
	dirty      []*WindowRow
	dirtyCount int
	spilled    int // dirty[:spilled] is already in bytes
	// unordered says that some rows have been written again without moving in dirty.
	unordered bool
	// tallied is the keys that have a tally.
	tallied []*KeyWindows
	// size is the footprint of all keys and rows, and dirtySize that of the dirty rows and their keys.
	size, dirtySize int
	// spare is the row that a growing session has left, for the one that it moves to.
	spare *WindowRow

	// The rest is scratch space, which no call expects to find as it was left.
	keyBuf, valueBuf   []byte
	keyCopy, valueCopy any
	change             record.Ref
	visited            bytestore.Row
}

// WindowCacheConfig is what a [WindowCache] needs to know of its aggregate.
type WindowCacheConfig struct {
	Rows *WindowRowType
	// Closes says that [AnyWindows.VisitClosed] will be called.
	Closes bool
	// HidesTransients forwards no tombstone for a row that the listener has not seen.
	HidesTransients bool
	// LogsNewRows writes each row as soon as it is made, and again at the flush if it has changed.
	LogsNewRows bool
}

// CacheByKey replaces the store's cache of single rows, which must be unused. [AnyWindows.Edit] may not be called afterwards.
func (s *AnyWindows) CacheByKey(config WindowCacheConfig) (*WindowCache, error) {
	c := &WindowCache{
		WindowCacheConfig: config, store: s, rows: s.rows, scope: s.rows.scope, keys: map[string]*KeyWindows{},
		closing: windowQueue{id: closingQueue}, keyCopy: s.rows.keys.Type.New(), valueCopy: s.rows.values.Type.New(),
	}
	c.fixedSize = s.rows.weighsEachWrite && len(s.rows.valueStrings) == 0
	c.expiring = windowQueue{id: expiringQueue, passed: c.forgetKey}
	for latest, err := range s.rows.bytes.Scan(timeSpan([]byte{rowPrefix}, 0, math.MaxInt64, true)) {
		if err != nil {
			return nil, err
		}
		c.completeFrom = min(s.layout.placeOf(latest.Key), noPlace-1) + 1
		break
	}
	s.byKey = c
	return c, nil
}

// ForwardTo gives the listener's changes to forward instead, with their windows. That spares each an encoded key.
func (c *WindowCache) ForwardTo(forward func(Window, *record.Ref) error) { c.forward = forward }

// Open finds a key's rows. If the store has an index, they include all that are in a period.
func (c *WindowCache) Open(key any, p Period) (*KeyWindows, error) {
	k, err := c.lookUp(key)
	if err != nil {
		return nil, err
	}
	if k == nil {
		k = &KeyWindows{encoded: string(c.keyBuf), completeFrom: c.completeFrom, queuedAt: [queueCount]int64{noPlace, noPlace}}
		k.rows = k.inline[:0]
		if text, ok := key.(*string); ok && *text == k.encoded {
			k.decoded = &k.encoded
		}
	}
	if from := max(p.First, 0); from < k.completeFrom && c.store.layout.Indexed {
		return k, c.loadFrom(k, from, p.Last)
	}
	return k, nil
}

// lookUp returns nil for a key that is not cached. It leaves the key's bytes in keyBuf.
func (c *WindowCache) lookUp(key any) (k *KeyWindows, err error) {
	c.keyBuf, err = c.rows.keys.Encode(c.keyBuf[:0], key)
	if err != nil {
		return nil, describe(c.rows.bytes, "encode a key", err)
	}
	return c.keys[string(c.keyBuf)], nil
}

// loadFrom reads the rows that a key lacks from the index, until one starts after lastStart.
// It goes no further, as a late record may have hours of windows after it.
func (c *WindowCache) loadFrom(k *KeyWindows, from, lastStart int64) error {
	layout, completeFrom := &c.store.layout, from
	// The rows in loaded are neighbours, and belong at index at.
	var loaded []placedRow
	var at int
	for stored, err := range c.rows.bytes.Scan(timeSpan(appendIndexPrefix(nil, []byte(k.encoded)), from, k.completeFrom-1, false)) {
		if err != nil {
			return err
		}
		start, end := layout.Bounds(stored.Key)
		if start > lastStart {
			completeFrom = k.completeFrom
			break
		}
		place := layout.Place(start, end)
		i, cached := k.find(place, start)
		if cached != nil {
			continue
		}
		if i != at && len(loaded) > 0 {
			c.insert(k, at, loaded...)
			i += len(loaded)
			loaded = loaded[:0]
		}
		at = i
		row := c.newRow(k, Window{Start: start, End: end})
		if err := c.decode(stored, row); err != nil {
			return err
		}
		loaded = append(loaded, placedRow{place, row})
	}
	if len(loaded) > 0 {
		c.insert(k, at, loaded...)
	}
	k.completeFrom = completeFrom
	return nil
}

func (c *WindowCache) newRow(k *KeyWindows, w Window) *WindowRow {
	row := c.spare
	c.spare = nil
	if row == nil {
		row = c.Rows.new()
	}
	row.key = k
	row.Window = w
	return row
}

func (c *WindowCache) decode(stored bytestore.Row, row *WindowRow) error {
	row.Time = stored.Time
	row.Present = true
	row.logged = true
	if !c.fixedSize {
		row.size = int32(len(stored.Value))
	}
	return describe(c.rows.bytes, "decode a stored value", c.rows.values.DecodeStored(stored.Value, row.Value))
}

// insert gives a key some rows, which are in order and belong at index i.
func (c *WindowCache) insert(k *KeyWindows, i int, rows ...placedRow) {
	k.insert(i, rows...)
	c.store.editing(rows[0].row.Window)
	if c.scope.WriteThrough {
		return
	}
	if !k.cached {
		k.cached = true
		c.keys[k.encoded] = k
		c.size += k.footprint()
		c.scope.CacheGrowth += k.footprint()
	}
	for _, placed := range rows {
		c.size += c.footprint(placed.row)
		c.scope.CacheGrowth += c.footprint(placed.row)
	}
	c.expiring.add(k, rows[0].place)
	if c.Closes {
		c.closing.add(k, rows[0].place)
	}
}

// Edit opens a key's row in a window that has not expired, for Save or Remove.
func (c *WindowCache) Edit(k *KeyWindows, w Window) (*WindowRow, error) {
	place := c.store.layout.Place(w.Start, w.End)
	c.settleAt(k, place)
	i, row := k.find(place, w.Start)
	if row == nil {
		row = c.newRow(k, w)
		if place < k.completeFrom {
			if err := c.load(row); err != nil {
				return nil, err
			}
		}
		c.insert(k, i, placedRow{place, row})
	}
	return row, c.EditRow(row)
}

// load fills a row from bytes, if they have it.
func (c *WindowCache) load(row *WindowRow) error {
	stored, found, err := c.rows.bytes.Get(c.rowKey(row))
	if err != nil || !found {
		return err
	}
	return c.decode(stored, row)
}

// EditRow is Edit for a row that [KeyWindows] has given.
func (c *WindowCache) EditRow(row *WindowRow) error {
	c.noteWrite()
	if row.slot != 0 && !c.rows.listener.Each {
		return nil
	}
	return c.beginChange(row)
}

// noteWrite tells the task of a change that it cannot undo, and whether that may take memory which the cache has not counted.
func (c *WindowCache) noteWrite() {
	c.scope.UnrecoverableWrites++
	if c.fixedSize {
		c.scope.weighedWrites++
	}
}

// beginChange notes what a row is like before a change that will be forwarded.
func (c *WindowCache) beginChange(row *WindowRow) error {
	row.existed = row.Present
	if !row.Present || !c.rows.listener.Old {
		return nil
	}
	old := c.rows.values.Type.New()
	row.needExtra().old = old
	return c.rows.CopyValue(old, row.Value)
}

// savesPerWeighing is how often a row that keeps changing has its size estimated again.
const savesPerWeighing = 16

// Save makes an edited row present, with what its Value now holds. That belongs to the store.
func (c *WindowCache) Save(row *WindowRow, time int64, headers []serde.Header) error {
	row.Present = true
	c.reweigh(row)
	return c.changed(row, time, headers)
}

func (c *WindowCache) reweigh(row *WindowRow) {
	if !c.fixedSize && row.saves%savesPerWeighing == 0 {
		c.resize(row, min(max(weigh(row.Value), int(row.size)), math.MaxInt32))
	}
	row.saves++
}

// longRun is the number of rows from which a record's updates are worth a short cut, though the next flush must then sort.
const longRun = 32

// BeginRun is told how many rows a record is about to update, and reports whether [WindowCache.Resave] may be used for them.
func (c *WindowCache) BeginRun(rows int) bool {
	if rows < longRun || c.scope.WriteThrough || c.rows.listener.Each {
		return false
	}
	c.noteWrite()
	c.unordered = true
	c.spilled = 0
	return true
}

// Resave is a quick Save, with no Edit before it, for a present row that is [WindowRow.Dirty].
func (c *WindowCache) Resave(row *WindowRow, time int64, headers []serde.Header) {
	row.Time = time
	row.written = false
	c.keepHeaders(row, headers)
	if !c.fixedSize {
		c.reweigh(row)
	}
}

// Remove deletes an edited row. A session's may not be used afterwards.
func (c *WindowCache) Remove(row *WindowRow, time int64, headers []serde.Header) error {
	c.rows.values.Type.Clear(row.Value)
	row.Present = false
	if err := c.changed(row, time, headers); err != nil {
		return err
	}
	// A growing session leaves a row behind with each record. If no tombstone is owed for it, nothing of it is kept.
	owed := row.logged || row.existed && !c.rows.listener.Each
	if c.store.layout.Sessions && !owed && !c.scope.WriteThrough {
		c.markClean(row)
		c.unlink(row)
		c.scope.CacheGrowth -= 2 * c.footprint(row) // It was counted as cached, and as changed.
		*row = WindowRow{Value: row.Value}
		c.spare = row
	}
	return nil
}

// Delete is Remove for a row that the aggregator has deleted. Its tombstone is logged even if the row never was, as in Kafka Streams.
func (c *WindowCache) Delete(row *WindowRow, time int64, headers []serde.Header) error {
	row.logged = true
	return c.Remove(row, time, headers)
}

// unlink takes a clean row from its key.
func (c *WindowCache) unlink(row *WindowRow) {
	k := row.key
	i, _ := k.find(c.place(row), row.Start)
	k.rows = slices.Delete(k.rows, i, i+1)
	c.size -= c.footprint(row)
}

// get is [AnyWindows.Get]. It caches nothing, because a step downstream may call it while a key is open.
func (c *WindowCache) get(key any, w Window) (_ Stamped[any], found bool, err error) {
	k, err := c.lookUp(key)
	if err != nil {
		return Stamped[any]{}, false, err
	}
	place, completeFrom := c.store.layout.Place(w.Start, w.End), c.completeFrom
	if k != nil {
		c.settleAt(k, place)
		if _, row := k.find(place, w.Start); row != nil {
			return c.lendRow(row)
		}
		completeFrom = k.completeFrom
	}
	if place >= completeFrom {
		return Stamped[any]{}, false, nil
	}
	stored, found, err := c.rows.bytes.Get(c.store.layout.RowKey(c.keyBuf, w))
	if err != nil || !found {
		return Stamped[any]{}, false, err
	}
	err = describe(c.rows.bytes, "decode a stored value", c.rows.values.DecodeStored(stored.Value, c.valueCopy))
	return Stamped[any]{Value: c.valueCopy, Time: stored.Time}, err == nil, err
}

func (c *WindowCache) lendRow(row *WindowRow) (_ Stamped[any], found bool, err error) {
	if !row.Present {
		return Stamped[any]{}, false, nil
	}
	value, err := c.lend(row, nil)
	return Stamped[any]{Value: value, Time: row.Time}, err == nil, err
}

// lend points to a value that someone else may assign from, until the store is next used. The row's bytes may be nil.
func (c *WindowCache) lend(row *WindowRow, encoded []byte) (any, error) {
	values := c.rows.values
	switch {
	case values.Type.Flat:
		return row.Value, nil
	case values.Type.Clone == nil && encoded != nil:
		return c.valueCopy, describe(c.rows.bytes, "decode a value just written", values.Decode(encoded, c.valueCopy))
	}
	return c.valueCopy, c.rows.CopyValue(c.valueCopy, row.Value)
}

// put stores a copy of value, or removes the row if that is nil.
func (c *WindowCache) put(key any, w Window, value any) error {
	// Copied first, so that a failure leaves the row as it was.
	if value != nil {
		if err := c.rows.CopyValue(c.valueCopy, value); err != nil {
			return err
		}
	}
	k, err := c.Open(key, Period{First: c.store.layout.Place(w.Start, w.End), Last: w.Start})
	if err != nil {
		return err
	}
	row, err := c.Edit(k, w)
	if err != nil {
		return err
	}
	if value == nil {
		return c.Remove(row, c.scope.Time, nil)
	}
	c.rows.values.Type.Assign(row.Value, c.valueCopy)
	return c.Save(row, c.scope.Time, nil)
}

func (c *WindowCache) place(row *WindowRow) int64 { return c.store.layout.Place(row.Start, row.End) }

// rowKey returns a row's key in bytes, which is valid until the cache is next used.
func (c *WindowCache) rowKey(row *WindowRow) []byte {
	c.keyBuf = append(c.store.layout.appendRowPrefix(c.keyBuf[:0], row.Window), row.key.encoded...)
	return c.keyBuf
}

// keyOverhead estimates what a key costs in the map and in the queues, spare room included.
const keyOverhead = 40 + 2*queueCount*int(unsafe.Sizeof(queuedKey{}))

func (k *KeyWindows) footprint() int { return int(unsafe.Sizeof(*k)) + keyOverhead + 2*len(k.encoded) }

// footprint takes what a value refers to for twice the size of its bytes.
func (c *WindowCache) footprint(row *WindowRow) int {
	return c.Rows.size + 3*int(unsafe.Sizeof(placedRow{}))/2 + 2*int(row.size)
}

// trim evicts unchanged rows, the earliest first, until the cache is within size bytes.
func (c *WindowCache) trim(size int) {
	var changed []*KeyWindows
	for c.size > size {
		k, place := c.expiring.first(0)
		if k == nil {
			break
		}
		count := k.Search(place + 1)
		if slices.ContainsFunc(k.rows[:count], func(placed placedRow) bool { return placed.row.slot != 0 }) {
			c.expiring.removeFirst()
			changed = append(changed, k)
			continue
		}
		c.dropFirst(k, count)
		k.completeFrom = max(k.completeFrom, place+1)
		c.completeFrom = max(c.completeFrom, place+1)
	}
	for _, k := range changed {
		c.expiring.add(k, k.rows[0].place)
	}
	c.tidyQueues()
}

// dropFirst forgets a key's first rows, which are clean.
func (c *WindowCache) dropFirst(k *KeyWindows, count int) {
	for _, placed := range k.rows[:count] {
		c.size -= c.footprint(placed.row)
	}
	k.dropFirst(count)
}

// forgetKey drops a key that has no rows.
func (c *WindowCache) forgetKey(k *KeyWindows) {
	delete(c.keys, k.encoded)
	c.size -= k.footprint()
	k.queuedAt[closingQueue] = noPlace
}

func (c *WindowCache) tidyQueues() {
	c.expiring.tidy(len(c.keys))
	c.closing.tidy(len(c.keys))
}
