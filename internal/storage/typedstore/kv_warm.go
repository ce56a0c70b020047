package typedstore

// A large cache is slow for the processor's own cache misses: a look-up waits for the table, and then for the
// entry, and then for its strings. Reading many entries in one short loop lets those waits overlap.

// WarmKeys is the most keys that [AnyKV.Warm] heeds.
const WarmKeys = 32

const (
	// fewestToWarm is the number of entries below which they stay in the processor's cache anyway.
	fewestToWarm = 2048
	// warmPause is how many calls of Warm do nothing, after one whose keys were mostly not in the cache.
	warmPause = 30
)

// Warm is a hint that the rows with these encoded keys are about to be used. It changes nothing
// that can be seen, so the keys may be a guess.
func (s *AnyKV) Warm(keys [][]byte) {
	if s.entries.count < fewestToWarm {
		return
	}
	if s.warmPaused > 0 {
		s.warmPaused--
		return
	}
	keys = keys[:min(len(keys), WarmKeys)]
	var hashes [WarmKeys]uint32
	for i, key := range keys {
		hashes[i] = s.entries.hash(key)
	}
	var entries [WarmKeys]*AnyEntry
	found := 0
	for _, hash := range hashes[:len(keys)] {
		if e := s.entries.likely(hash); e != nil {
			entries[found] = e
			found++
		}
	}
	if found < len(keys)/4 {
		s.warmPaused = warmPause
	}
	s.touch(entries[:found])
}

// touch reads a little from each part of some entries, of which any may be nil.
func (s *AnyKV) touch(entries []*AnyEntry) {
	sum := 0
	for _, e := range entries {
		if e != nil {
			sum += len(e.raw) + int(e.Time) + int(lastByte(e, s.entryType))
		}
	}
	for _, e := range entries {
		if e == nil {
			continue
		}
		sum += touchString(e.raw)
		for _, offset := range s.valueStrings {
			sum += touchString(stringAt(e, offset))
		}
	}
	s.touched = sum // Or the compiler would leave the reads out.
}

func touchString(text string) int {
	if text == "" {
		return 0
	}
	return int(text[0]) + int(text[len(text)/2]) + int(text[len(text)-1])
}
