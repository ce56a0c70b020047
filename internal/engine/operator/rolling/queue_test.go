package rolling

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// countedEntries counts its reads and writes.
type countedEntries struct {
	rows     map[int64][]byte
	accesses int
}

func (c *countedEntries) Entry(index int64) ([]byte, int64, error) {
	c.accesses++
	return c.rows[index], 0, nil
}

func (c *countedEntries) PutEntry(index int64, entry []byte, _ int64) error {
	c.accesses++
	c.rows[index] = entry
	return nil
}

// Concatenation has no inverse, and shows any record that is missing, doubled or out of place.
func TestEveryOperationGivesTheTotalWithConstantWork(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	rows, merges := &countedEntries{rows: map[int64][]byte{}}, 0
	q := &queue{entries: rows, merge: func(earlier, later []byte) ([]byte, error) {
		merges++
		return slices.Concat(earlier, later), nil
	}}
	q.startAt(7)
	var want []byte
	for step := range 30_000 {
		rows.accesses = 0
		merges = 0
		// Phases of growth, of balance and of shrinking take turns.
		pushes := [...]int{8, 5, 1, 5}[step/1000%4]
		var err error
		switch {
		case rng.IntN(5000) == 0:
			q.evictAll()
			want = nil
		case len(want) == 0 || rng.IntN(10) < pushes:
			err = q.push([]byte{byte(step)}, 0)
			want = append(want, byte(step))
		default:
			err = q.evict()
			want = want[1:]
		}
		if err != nil || merges > 3 || rows.accesses > 6 {
			t.Fatalf("step %d took %d merges and %d accesses, with the error %v", step, merges, rows.accesses, err)
		}
		if stored := q.append(nil); !q.parse(stored) {
			t.Fatalf("step %d: cannot read the summary %x", step, stored)
		}
		if got, err := q.total(); err != nil || !slices.Equal(got, want) {
			t.Fatalf("step %d: got %v and %v, want %v", step, got, err, want)
		}
	}
}
