package bytestore

import "hash/maphash"

// pending finds one store's uncommitted writes. Each of its two indexes is built
// only when a read needs it: a store that is written just before each commit
// pays for neither.
type pending struct {
	// writes holds the store's indexes in the log. The first hashed of them are in
	// latest, and the first ordered in overlay.
	writes          []int32
	hashed, ordered int
	seed            maphash.Seed
	latest          map[uint64]int32
	overlay         tree[pendingKey]
}

// pendingKey points at a key's latest write in the log.
type pendingKey struct {
	key   []byte
	index int32
}

const noWrite = -1

func newPending() pending {
	return pending{seed: maphash.MakeSeed(), latest: map[uint64]int32{}, overlay: newOverlay()}
}

func (p *pending) reset() {
	clear(p.latest)
	p.overlay.Clear()
	p.writes = p.writes[:0]
	p.hashed = 0
	p.ordered = 0
}

func (p *pending) latestOf(hash uint64) int32 {
	if index, ok := p.latest[hash]; ok {
		return index
	}
	return noWrite
}

// find returns a key's latest write, or nil.
func (p *pending) find(log []Write, key []byte) *Write {
	for ; p.hashed < len(p.writes); p.hashed++ {
		index := p.writes[p.hashed]
		hash := maphash.Bytes(p.seed, log[index].Key)
		log[index].sameHash = p.latestOf(hash)
		p.latest[hash] = index
	}
	for index := p.latestOf(maphash.Bytes(p.seed, key)); index != noWrite; index = log[index].sameHash {
		if string(log[index].Key) == string(key) {
			return &log[index]
		}
	}
	return nil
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
		p.latest[maphash.Bytes(p.seed, w.Key)] = w.sameHash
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
