package typedstore

import "hash/maphash"

const (
	// latestSlots is how many keys' versions can be cached. A key has one slot, which it shares with others.
	latestSlots = 2048
	// largestLatest bounds a cached key and value, and so what the cache can gain between two trims.
	largestLatest = 4 << 10
	// latestSlotBytes estimates the memory of a slot in use, beyond its key and value.
	latestSlotBytes = 96
)

// latestVersions caches the decoded latest versions of the keys that were last read. Writes go
// straight to bytes, and only empty their key's slot.
type latestVersions struct {
	seed maphash.Seed
	// slots is made for the first version.
	slots []*latestVersion
	bytes int
	// next is the slot that Trim empties next.
	next int
	// kept counts the writes that were not undone.
	writes int64
	kept   Number
}

// latestVersion is a key's newest row, which is no deletion.
type latestVersion struct {
	rowKey []byte
	Stamped[any]
	bytes int
}

// CacheLatest has the store cache the versions that it reads, if their type can be copied without a serde.
// It takes a number for its own use that starts at zero, and returns what the task must trim.
func (s *AnyVersioned) CacheLatest(writes Number) Cache {
	c := &latestVersions{seed: maphash.MakeSeed(), kept: writes}
	if s.values.Type.Clone != nil {
		s.cache = c
	}
	return c
}

func (c *latestVersions) slot(rowKey []byte) int {
	return int(maphash.Bytes(c.seed, rowKey) % latestSlots)
}

// get returns a key's version, or nil. The cache may be nil.
func (c *latestVersions) get(rowKey []byte) *latestVersion {
	if c == nil {
		return nil
	}
	c.catchUndo()
	if c.slots == nil {
		return nil
	}
	if v := c.slots[c.slot(rowKey)]; v != nil && string(v.rowKey) == string(rowKey) {
		return v
	}
	return nil
}

// remember caches a copy of a key's latest version, whose encoded value has a size. It must follow a get.
func (s *AnyVersioned) remember(rowKey []byte, version Stamped[any], size int) {
	c := s.cache
	if c == nil || len(rowKey)+size > largestLatest {
		return
	}
	if c.slots == nil {
		c.slots = make([]*latestVersion, latestSlots)
	}
	slot := &c.slots[c.slot(rowKey)]
	if *slot == nil {
		*slot = &latestVersion{Stamped: Stamped[any]{Value: s.values.Type.New()}}
	}
	v := *slot
	v.rowKey = append(v.rowKey[:0], rowKey...)
	v.Time = version.Time
	s.values.Type.Clone(v.Value, version.Value)
	c.bytes -= v.bytes
	v.bytes = latestSlotBytes + cap(v.rowKey) + int(s.values.Type.Reflect.Size()) + size
	c.bytes += v.bytes
}

// written empties the slot of a key whose latest row changes. The cache may be nil.
func (c *latestVersions) written(rowKey []byte) {
	if c == nil {
		return
	}
	if c.get(rowKey) != nil {
		c.empty(c.slot(rowKey))
	}
	c.writes++
	c.kept.Set(c.writes)
}

func (c *latestVersions) empty(slot int) {
	if v := c.slots[slot]; v != nil {
		c.bytes -= v.bytes
		c.slots[slot] = nil
	}
}

// catchUndo empties the cache if a write has been undone.
func (c *latestVersions) catchUndo() {
	if c.writes != c.kept.Get() {
		c.writes = c.kept.Get()
		c.Trim(0)
	}
}

// Flush implements [Cache], as do the methods below.
func (*latestVersions) Flush() error { return nil }

func (*latestVersions) Dirty() (rows, bytes int) { return 0, 0 }

func (c *latestVersions) Size() int { return c.bytes }

func (c *latestVersions) Trim(size int) {
	for c.bytes > max(size, 0) {
		c.empty(c.next)
		c.next = (c.next + 1) % latestSlots
	}
}
