package typedstore

import (
	"math"
	"unsafe"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/serde"
)

// Cache is the side of a store that its task manages.
type Cache interface {
	// Flush encodes and forwards every changed row.
	Flush() error
	// Dirty returns the number of changed rows and an estimate of their memory.
	Dirty() (rows, bytes int)
	// Size estimates the cache's memory.
	Size() int
	// Trim evicts unchanged rows until the cache is within size bytes.
	Trim(size int)
}

// tableSlotSize estimates what an entry costs in the [entryTable], spare room included.
const tableSlotSize = 40

func (s *AnyKV) sizeEntries() {
	s.entrySize = s.entryType.size + tableSlotSize
	if s.listener.Old || s.values.Type.Clone == nil {
		s.entrySize += int(unsafe.Sizeof(entryExtra{}))
	}
	if s.listener.Old {
		s.entrySize += int(s.values.Type.Reflect.Size())
	}
}

func (s *AnyKV) footprint(e *AnyEntry) int {
	// Keys and values may each be held both encoded and decoded.
	return s.entrySize + 2*len(e.raw) + 2*int(e.size)
}

// resize notes the size of a cached entry's value.
func (s *AnyKV) resize(e *AnyEntry, size int) {
	if s.scope.WriteThrough { // Nothing is cached.
		return
	}
	growth := 2 * (size - int(e.size))
	e.size = int32(size)
	s.size += growth
	if e.slot != 0 {
		s.dirtySize += growth
		s.scope.CacheGrowth += max(growth, 0)
	}
}

// expect allows for a new value of about so many bytes, until it is encoded.
func (s *AnyKV) expect(e *AnyEntry, size int) {
	if size > int(e.size) {
		s.resize(e, min(size, math.MaxInt32))
	}
}

func (s *AnyKV) changed(e *AnyEntry, time int64, headers []serde.Header) error {
	e.Time = time
	e.loaded = false
	if s.listener.Emit != nil && (headers != nil || e.extra != nil) {
		e.needExtra().headers = headers
	}
	if s.expiry != nil {
		if err := s.expiry.Written(e.raw, e.Present, time); err != nil {
			return err
		}
	}
	if s.scope.WriteThrough {
		if err := s.write(e); err != nil {
			return err
		}
		return s.emit(e)
	}
	s.markDirty(e)
	if s.listener.Each {
		return s.emit(e)
	}
	return nil
}

// markDirty moves e to the end of the dirty list, so that updates leave in the
// order of their last write, and in-order input stays in order.
func (s *AnyKV) markDirty(e *AnyEntry) {
	switch slot := int(e.slot); {
	case slot == 0:
		s.dirtyCount++
		s.dirtySize += s.footprint(e)
		s.scope.CacheGrowth += s.footprint(e)
	case slot == len(s.dirty) && slot > s.spilled:
		return
	default:
		s.dirty[slot-1] = nil
	}
	s.dirty = append(s.dirty, e)
	e.slot = int32(len(s.dirty))
}

func (s *AnyKV) write(e *AnyEntry) error {
	s.keyBuf = append(s.keyBuf[:0], e.raw...)
	transient := s.skipTransient && e.unborn
	e.unborn = !e.Present
	if e.unborn {
		if transient {
			return nil
		}
		return s.bytes.Delete(s.keyBuf, e.Time)
	}
	data, err := s.encode(e)
	if err != nil {
		return err
	}
	s.resize(e, len(data))
	return s.bytes.Put(s.keyBuf, data, e.Time)
}

func (s *AnyKV) emit(e *AnyEntry) (err error) {
	if s.listener.Emit == nil {
		return nil
	}
	key, _ := s.entryType.fields(e)
	c := &s.change
	*c = record.Ref{Key: key, Time: e.Time, NullValue: !e.Present}
	if extra := e.extra; extra != nil {
		c.Headers = extra.headers
		extra.headers = nil
		if extra.hasOld {
			s.values.Type.Assign(s.oldCopy, extra.old)
			s.values.Type.Clear(extra.old)
			extra.hasOld = false
			c.Old = s.oldCopy
		}
	}
	if !s.keys.Type.Flat {
		c.Key = s.keyCopy
		if err := s.DecodeKey([]byte(e.raw[s.prefixSize:]), c.Key); err != nil {
			return err
		}
	}
	if e.Present {
		c.Value, err = s.lend(e)
		if err != nil {
			return err
		}
	}
	return s.listener.Emit(e.raw, c)
}

// Bytes returns the store's bytes, with every change written to them.
func (s *AnyKV) Bytes() (*bytestore.Store, error) { return s.bytes, s.spill() }

// spill writes changed rows to bytes, where scans see them, without forwarding.
func (s *AnyKV) spill() error {
	if s.spilled < len(s.dirty) {
		s.scope.UnrecoverableWrites++
	}
	for ; s.spilled < len(s.dirty); s.spilled++ {
		if e := s.dirty[s.spilled]; e != nil {
			if err := s.write(e); err != nil {
				return err
			}
		}
	}
	return nil
}

// Flush implements [Cache].
func (s *AnyKV) Flush() error {
	// Forwarding may read or write this store again, so the list can grow.
	for i := 0; i < len(s.dirty); i++ {
		if i%WarmKeys == 0 && s.entries.count >= fewestToWarm {
			s.touch(s.dirty[i:min(i+WarmKeys, len(s.dirty))])
		}
		e := s.dirty[i]
		unwritten := i >= s.spilled
		s.spilled = max(s.spilled, i+1)
		if e == nil {
			continue
		}
		s.dirty[i] = nil
		e.slot = 0
		s.dirtyCount--
		s.dirtySize -= s.footprint(e)
		if unwritten {
			if err := s.write(e); err != nil {
				return err
			}
		}
		if !s.listener.Each {
			s.scope.Time = e.Time
			if err := s.emit(e); err != nil {
				return err
			}
		}
	}
	s.dirty = s.dirty[:0]
	s.spilled = 0
	return nil
}

// Dirty implements [Cache].
func (s *AnyKV) Dirty() (rows, bytes int) {
	if s.dirtyCount == 0 {
		return 0, 0
	}
	return s.dirtyCount, s.dirtySize + len(s.dirty)*int(unsafe.Sizeof(s.dirty[0]))
}

// Size implements [Cache].
func (s *AnyKV) Size() int { return s.size }

// Trim implements [Cache]. The oldest rows go first, but one used since the last sweep gets a second chance.
func (s *AnyKV) Trim(size int) {
	for s.size > size && s.entries.count > s.dirtyCount {
		e := s.entries.takeOldest()
		switch {
		case e.slot != 0:
			s.entries.requeue(e)
		case e.used:
			e.used = false
			s.entries.requeue(e)
		default:
			s.evict(e)
		}
	}
}

func (s *AnyKV) evict(e *AnyEntry) {
	s.entries.remove(e)
	s.size -= s.footprint(e)
	// The table's queue, or whoever has kept a short key, may keep the entry itself alive.
	s.values.Type.Clear(s.Value(e))
	e.extra = nil
}

// cached returns the entry of a row, or nil if it is not in the cache.
func (s *AnyKV) cached(rowKey []byte) *AnyEntry {
	return s.entries.find(rowKey, s.entries.hash(rowKey))
}

// forget evicts a row, which must be unchanged, if it is in the cache.
func (s *AnyKV) forget(rowKey []byte) {
	if e := s.cached(rowKey); e != nil {
		s.evict(e)
	}
}
