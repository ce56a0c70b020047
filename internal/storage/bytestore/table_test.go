package bytestore

import (
	"hash/maphash"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestTableHoldsWhatAMapDoesInOrderAndWithinItsLimit(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 1))
		rows, model := table{limit: 1 << (8 + seed%10), seed: maphash.MakeSeed()}, map[string]string{}
		for range 3000 {
			// Long shared prefixes and trailing zeros are what sorting by words could get wrong.
			key := strings.Repeat("p", random.IntN(3)*35) + strings.Repeat("\x00",
				random.IntN(12)) + strings.Repeat("ab"[random.IntN(2):], random.IntN(9))
			value := strings.Repeat(string(rune('a'+random.IntN(26))), random.IntN(20))
			if room, ok := rows.set([]byte(key), len(value)); ok {
				model[key] = string(room[:copy(room, value)])
			}
			if rows.size() > rows.limit {
				t.Fatalf("seed %d: %d bytes, with a limit of %d", seed, rows.size(), rows.limit)
			}
		}
		var keys []string
		for _, r := range rows.sorted() {
			key, _ := rows.row(r.slot)
			value, _ := rows.get(key)
			keys = append(keys, string(key))
			wantEqual(t, string(value), model[string(key)])
		}
		wantEqual(t, keys, slices.Sorted(maps.Keys(model)))
	}
}
