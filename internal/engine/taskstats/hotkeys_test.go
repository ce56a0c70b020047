package taskstats

import (
	"fmt"
	"math"
	"testing"

	"github.com/millrace/millrace/internal/base/record"
)

// sampleOf samples so many records, in batches of an awkward size.
func sampleOf(seed int64, records int, key func(i int) []byte) *keySample {
	s, batch := newKeySample(seed), make([]record.Raw, 0, 37)
	for i := range records {
		batch = append(batch, record.Raw{Key: key(i), Value: []byte{}})
		if len(batch) == cap(batch) || i == records-1 {
			s.add(0, batch)
			batch = batch[:0]
		}
	}
	return s
}

func TestSampleFindsHotKeysInInputThatRepeatsItself(t *testing.T) {
	const records = 100_000
	for seed := range int64(10) {
		s := sampleOf(seed, records, func(i int) []byte {
			switch {
			case i%4 == 1:
				return []byte("quarter")
			case i%8 == 3:
				return []byte("eighth")
			case i%8 == 7:
				return nil
			}
			return fmt.Append(nil, i)
		})
		keys, hits := s.hottest()
		if len(keys) != 2 || keys[0].key != "quarter" || keys[1].key != "eighth" || len(s.keys) > sampleSize {
			t.Fatalf("seed %d: the hot keys are %v, in a sample of %d", seed, keys, len(s.keys))
		}
		share, count := float64(hits[keys[0]])/float64(len(s.keys)+s.nulls), float64(hits[keys[0]])/s.chance
		if math.Abs(share-0.25) > 0.05 || math.Abs(count/records-0.25) > 0.06 {
			t.Errorf("seed %d: a quarter of the input is taken for a share of %.3f, and %.0f records", seed, share, count)
		}
	}
}

func TestSmallInputIsCountedExactlyAndLongKeysAreCut(t *testing.T) {
	s := sampleOf(1, 100, func(i int) []byte { return fmt.Appendf(nil, "%-1000d", i%30) })
	keys, hits := s.hottest()
	if len(keys) != hotKeysPerTask || hits[keys[0]] != 4 || len(keys[0].key) != maxKeyBytes || !keys[0].cut {
		t.Errorf("the hot keys are %v, with the hits %v", keys, hits)
	}
}
