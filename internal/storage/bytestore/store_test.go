package bytestore

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestDroppedSpansGoAndChangelogTombstonesChangeNothing(t *testing.T) {
	for seed := range uint64(6) {
		random := rand.New(rand.NewPCG(seed, 1))
		inMemory := seed == 0
		state := mustOpen(t, newTestEngine(t, vfs.NewMem()), Spec{Name: "a", InMemory: inMemory}, Spec{Name: "b"})
		store, neighbour, model := state.Stores()[0], state.Stores()[1], rows{}
		must(t, neighbour.Put(nil, nil, 0))
		randomKey := func() []byte { return fmt.Append(nil, random.IntN(100)) }
		for step := range int64(1000) {
			key, mark := randomKey(), len(state.Log())
			switch n := random.IntN(100); {
			case n < 60:
				must(t, store.Put(key, key, step))
				model[string(key)] = rowText(key, step)
			case n < 75:
				must(t, store.LogDelete(key, step))
				if w := state.Log()[mark]; string(w.Key) != string(key) || w.Value != nil || w.Derived {
					t.Fatalf("the log has %+v, want a tombstone for %q", w, key)
				}
				if want, present := model[string(key)]; present {
					row, _, err := store.Get(key)
					must(t, err)
					wantEqual(t, rowText(row.Value, row.Time), want)
				}
			case n < 80:
				span := Span{From: key, To: [][]byte{randomKey(), randomKey(), nil}[random.IntN(3)]}
				store.DropSpan(span)
				maps.DeleteFunc(model, func(key, _ string) bool {
					return key >= string(span.From) && (span.To == nil || key < string(span.To))
				})
			case n < 85:
				store.DropSpan(Span{})
				must(t, store.LogDelete(key, step))
				must(t, store.Put(key, nil, step))
				state.Undo(mark)
			case n < 97:
				must(t, state.CommitFirst(random.IntN(mark+1)))
			default:
				must(t, state.Commit())
				must(t, state.FlushEvery(time.Now(), 0))
				wantRows(t, store, model)
				wantRows(t, neighbour, rows{"": rowText(nil, 0)})
			}
		}
		must(t, state.Close())
	}
}
