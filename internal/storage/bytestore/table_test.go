package bytestore

import (
	"hash/maphash"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// tableKey has long shared prefixes and trailing zeros, which are what sorting by words could get wrong.
func tableKey(random *rand.Rand) string {
	return strings.Repeat("p", random.IntN(3)*35) + strings.Repeat("\x00", random.IntN(12)) +
		strings.Repeat("ab"[random.IntN(2):], random.IntN(9))
}

func TestTableHoldsWhatAMapDoesInOrder(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 1))
		rows, model := table{seed: maphash.MakeSeed()}, map[string]string{}
		fresh := map[string]bool{}
		for range 3000 {
			key := tableKey(random)
			if random.IntN(200) == 0 {
				to := tableKey(random)
				rows.removeSpan([]byte(key), []byte(to))
				maps.DeleteFunc(model, func(other, _ string) bool { return other >= key && other < to })
				continue
			}
			size := random.IntN(3) * random.IntN(30)
			if random.IntN(300) == 0 {
				size = random.IntN(2 * largestChunk)
			}
			_, replaced := model[key]
			end := rows.end()
			model[key] = strings.Repeat(string(rune('a'+random.IntN(26))), size)
			if !replaced {
				fresh[key] = size > 0 && random.IntN(2) == 0
			}
			copy(rows.set([]byte(key), size, fresh[key] || replaced && random.IntN(2) == 0), model[key])
			if size == 0 && fresh[key] {
				delete(model, key)
			}
			added := slices.Collect(rows.since(end))
			if len(added) > 1 || len(added) == 0 && !replaced || len(added) == 1 && string(rows.at(added[0]).key()) != key {
				t.Fatalf("seed %d: setting %q added the rows %v", seed, key, added)
			}
		}
		var keys []string
		for _, r := range rows.sorted() {
			key, _ := rows.row(r.slot)
			keys = append(keys, string(key))
			if value, found := rows.get(key); !found || string(value) != model[string(key)] {
				t.Fatalf("seed %d: key %q has the wrong value, or none", seed, key)
			}
		}
		wantEqual(t, keys, slices.Sorted(maps.Keys(model)))
		rows.removeSpan(nil, []byte("q"))
		wantEqual(t, [2]int{rows.rows, rows.chunkBytes}, [2]int{0, cap(rows.chunks[len(rows.chunks)-1].data)})
	}
}
