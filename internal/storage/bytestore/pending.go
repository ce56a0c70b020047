package bytestore

import (
	"hash/maphash"
	"math/bits"
	"slices"
)

// pending finds one store's uncommitted writes. Each of its two indexes is built
// only when a read needs it: a store that is written just before each commit
// pays for neither.
type pending struct {
	// writes holds the store's indexes in the log. The first hashed of them are in
	// buckets, and the first ordered in overlay.
	writes          []int32
	hashed, ordered int
	seed            maphash.Seed
	// A bucket holds the index of the latest write whose hash ends in its number.
	buckets []int32
	overlay tree[pendingKey]
}

// pendingKey points at a key's latest write in the log.
type pendingKey struct {
	key   []byte
	index int32
}

const noWrite = -1

func newPending() pending { return pending{seed: maphash.MakeSeed(), overlay: newOverlay()} }

func (p *pending) reset() {
	p.buckets = p.buckets[:0]
	p.overlay.Clear()
	p.writes = p.writes[:0]
	p.hashed = 0
	p.ordered = 0
}

func (p *pending) bucket(hash uint32) *int32 { return &p.buckets[hash&uint32(len(p.buckets)-1)] }

// find returns a key's latest write, or nil.
func (p *pending) find(log []Write, key []byte) *Write {
	if len(p.writes) == 0 {
		return nil
	}
	if p.hashed < len(p.writes) {
		p.hashNew(log)
	}
	hash := uint32(maphash.Bytes(p.seed, key))
	for index := *p.bucket(hash); index != noWrite; index = log[index].sameBucket {
		if w := &log[index]; w.hash == hash && string(w.Key) == string(key) {
			return w
		}
	}
	return nil
}

// hashNew brings the buckets up to date, and keeps at least half of them empty.
func (p *pending) hashNew(log []Write) {
	for _, index := range p.writes[p.hashed:] {
		log[index].hash = uint32(maphash.Bytes(p.seed, log[index].Key))
	}
	if len(p.buckets) < 2*len(p.writes) {
		count := 4 << bits.Len(uint(len(p.writes)))
		p.buckets = slices.Grow(p.buckets[:0], count)[:count]
		for i := range p.buckets {
			p.buckets[i] = noWrite
		}
		p.hashed = 0
	}
	for _, index := range p.writes[p.hashed:] {
		bucket := p.bucket(log[index].hash)
		log[index].sameBucket = *bucket
		*bucket = index
	}
	p.hashed = len(p.writes)
}

// order brings the overlay up to date.
func (p *pending) order(log []Write) {
	for ; p.ordered < len(p.writes); p.ordered++ {
		index := p.writes[p.ordered]
		w := &log[index]
		w.previous = noWrite
		if earlier, replaced := p.overlay.Set(pendingKey{key: w.Key, index: index}); replaced {
			w.previous = earlier.index
		}
	}
}

// forget takes back w, which is the store's latest write.
func (p *pending) forget(w *Write) {
	left := len(p.writes) - 1
	if p.hashed > left {
		*p.bucket(w.hash) = w.sameBucket
	}
	if p.ordered > left && w.previous == noWrite {
		p.overlay.Delete(pendingKey{key: w.Key})
	} else if p.ordered > left {
		p.overlay.Set(pendingKey{key: w.Key, index: w.previous})
	}
	p.writes = p.writes[:left]
	p.hashed = min(p.hashed, left)
	p.ordered = min(p.ordered, left)
}
