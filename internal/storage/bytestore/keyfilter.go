package bytestore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"math/bits"

	"github.com/cockroachdb/pebble/v2"
)

// keyFilters spare Pebble the reads of keys that it does not have. Each store whose reads find nothing gets a
// Bloom filter of its keys in Pebble. Only the state's own goroutine uses them.
//
// A filter is built by a scan of the store, a piece at a time, and is then told of each key that goes to
// Pebble. Whatever writes rows without telling it must call forgetAll first.
type keyFilters struct {
	seed maphash.Seed
	// byStore is indexed by a store's id. It has nil for a store with no filter.
	byStore []*keyFilter
	// limit bounds the bytes of all filters together, and sharing holds the stores that have ever had a part of it.
	limit   int
	sharing map[uint16]bool
}

// keyFilter is one store's filter. All of a key's bits are in one word, so a test costs one cache miss.
type keyFilter struct {
	// words is made at the first key, so an empty store's filter takes no memory.
	words     []uint64
	wordCount int
	// scanFrom is the key at which the scan goes on. It is nil once the filter has all keys.
	scanFrom []byte
	// scanDebt is the bytes that the scan has read, less those that failed reads have paid for.
	scanDebt int
	// scanned and written count the keys that the scan and the writes have added, and distinct those that were new.
	scanned, written, distinct int
}

const (
	wordSize = 8
	// keysPerWord is the load at which one absent key in thirty passes a filter.
	keysPerWord = 8
	// A filter is built with a byte for so many of the store's files, and no smaller than smallestFilter if the limit allows.
	diskBytesPerFilterByte = 4
	smallestFilter         = 512 << 10
	// Each read that finds nothing pays for a scan of about a block, so a filter costs
	// little more than the reads that were made without it. The scan goes in steps of scanStep bytes.
	scanPerMiss = 4 << 10
	scanStep    = 256 << 10
)

func newKeyFilters(limit int) keyFilters {
	return keyFilters{seed: maphash.MakeSeed(), limit: limit, sharing: map[uint16]bool{}}
}

func (f *keyFilter) locate(hash uint64) (word *uint64, mask uint64) {
	index, _ := bits.Mul64(hash, uint64(len(f.words)))
	return &f.words[index], 1<<(hash&63) | 1<<(hash>>6&63) | 1<<(hash>>12&63) | 1<<(hash>>18&63)
}

func (f *keyFilter) add(hash uint64) {
	if f.words == nil {
		f.words = make([]uint64, f.wordCount)
	}
	if word, mask := f.locate(hash); *word&mask != mask {
		*word |= mask
		f.distinct++
	}
}

// worn reports whether a new filter, larger or without the keys that have been deleted, is worth its scan.
func (f *keyFilter) worn() bool { return f.distinct > keysPerWord*f.wordCount && f.written > f.scanned }

// of returns the filter for a Pebble key, or nil.
func (k *keyFilters) of(key []byte) *keyFilter {
	if id := int(binary.BigEndian.Uint16(key)); id < len(k.byStore) {
		return k.byStore[id]
	}
	return nil
}

// excludes reports whether Pebble is sure not to have a key.
func (k *keyFilters) excludes(key []byte) bool {
	f := k.of(key)
	if f == nil || f.scanFrom != nil {
		return false
	}
	if f.words == nil {
		return true
	}
	word, mask := f.locate(maphash.Bytes(k.seed, key))
	return *word&mask != mask
}

// written notes a key that goes to Pebble with a value.
func (k *keyFilters) written(key []byte) {
	if f := k.of(key); f != nil {
		f.add(maphash.Bytes(k.seed, key))
		f.written++
	}
}

// missed notes that Pebble had no row for a key of a store, and goes on building its filter.
func (k *keyFilters) missed(d *disk, store uint16) error {
	for int(store) >= len(k.byStore) {
		k.byStore = append(k.byStore, nil)
	}
	f := k.byStore[store]
	if f == nil {
		k.sharing[store] = true
		k.fit(k.limit)
		wanted := max(d.storeSize(store)/diskBytesPerFilterByte, smallestFilter) / wordSize
		f = &keyFilter{wordCount: int(min(wanted, int64(k.mostWords()))), scanFrom: diskKey(nil, store, nil)}
		k.byStore[store] = f
	}
	if f.scanFrom == nil {
		return nil
	}
	f.scanDebt -= scanPerMiss
	if f.scanDebt > 0 {
		return nil
	}
	return d.fail(k.scanStep(d.db, store, f))
}

func (k *keyFilters) scanStep(db *pebble.DB, store uint16, f *keyFilter) error {
	iter, err := db.NewIter(&pebble.IterOptions{LowerBound: f.scanFrom, UpperBound: diskKey(nil, store+1, nil)})
	if err != nil {
		return err
	}
	more := iter.First()
	for ; more && f.scanDebt < scanStep; more = iter.Next() {
		value := iter.LazyValue()
		f.add(maphash.Bytes(k.seed, iter.Key()))
		f.scanned++
		f.scanDebt += len(iter.Key()) + value.Len()
	}
	var next []byte
	if more {
		next = bytes.Clone(iter.Key())
	}
	if err := errors.Join(iter.Error(), iter.Close()); err != nil {
		return err
	}
	f.scanFrom = next
	return nil
}

// fit drops the filters that are worn or above a new limit. Reads that find nothing will build them again.
func (k *keyFilters) fit(limit int) {
	k.limit = limit
	for id, f := range k.byStore {
		if f != nil && (f.worn() || f.wordCount > k.mostWords()) {
			k.byStore[id] = nil
		}
	}
}

// mostWords is one store's part of the limit.
func (k *keyFilters) mostWords() int { return max(k.limit/wordSize/max(len(k.sharing), 1), 1) }

func (k *keyFilters) forgetAll() { clear(k.byStore) }

// size returns the memory that the filters hold.
func (k *keyFilters) size() (size int) {
	for _, f := range k.byStore {
		if f != nil {
			size += wordSize * len(f.words)
		}
	}
	return size
}
