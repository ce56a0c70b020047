package typedstore_test

import (
	"strconv"
	"testing"

	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/serde"
)

type fixedRetention struct{ floor int64 }

func (r *fixedRetention) Floor() int64           { return r.floor }
func (r *fixedRetention) Admit(place int64) bool { return place >= r.floor }

func TestExpiredWindowsWaitForACommitThatHasRoom(t *testing.T) {
	const rows = 100
	state, scope, retention := newState(t, typedstore.WindowLayout{Size: 10}), &typedstore.Scope{}, &fixedRetention{}
	windows := typedstore.NewAnyWindows(newCache[string, int](state, scope, serde.String()), retention, retention.Floor)
	for i := range rows {
		must(t, windows.Put(new(strconv.Itoa(i)), typedstore.Window{Start: 0, End: 10}, &i))
	}
	must(t, windows.Flush())
	must(t, state.Commit())

	retention.floor = 10
	scope.CommitFull = true
	must(t, windows.Put(new("later"), typedstore.Window{Start: 10, End: 20}, new(0)))
	must(t, windows.Flush())
	wantEqual(t, "the new row, and one tombstone to keep pace with it", len(state.Log()), 2)

	scope.CommitFull = false
	must(t, windows.Flush())
	wantEqual(t, "the new row, and every tombstone", len(state.Log()), 1+rows)
}
