package typedstore_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/serde"
)

// The cache is large enough to heed the hints, and its keys are on both sides of what fits inside an entry.
func TestALargeCacheIsUnchangedByHintsAndItsKeysOutliveIt(t *testing.T) {
	const rows = 3000
	keyOf := func(i int) string { return fmt.Sprint(i, strings.Repeat(".", i%30)) }
	valueOf := func(i int) string { return strings.Repeat("v", i%7) }
	cache := newCache[string, string](newState(t, nil), &typedstore.Scope{}, serde.String())
	var forwarded, want []string
	cache.Listen(typedstore.Listener{Emit: func(_ string, c *record.Ref) error {
		forwarded = append(forwarded, *c.Key.(*string), *c.Value.(*string))
		return nil
	}})
	store := typedstore.ViewKV[string, string](cache)
	for i := range rows {
		must(t, store.Put(keyOf(i), valueOf(i), 0, nil))
		want = append(want, keyOf(i), valueOf(i))
	}
	size := cache.Size()
	keys := [][]byte{nil, {}}
	for i := range 2 * rows {
		keys = append(keys, []byte(keyOf(i)))
	}
	for first := range keys {
		cache.Warm(keys[first:])
	}
	wantEqual(t, "the size after the hints", cache.Size(), size)

	must(t, cache.Flush())
	cache.Trim(0)
	for i := range rows {
		must(t, store.Put(keyOf(rows+i), "", 0, nil))
	}
	runtime.GC()
	wantEqual(t, "forwarded keys and values", forwarded, want)
}

func TestOnlyWritesWhoseGrowthIsCountedAreWeighed(t *testing.T) {
	scope := &typedstore.Scope{}
	texts := typedstore.ViewKV[string, string](newCache[string, string](newState(t, nil), scope, serde.String()))
	for _, size := range []int{1, 1000} {
		e, err := texts.Edit("key")
		must(t, err)
		must(t, texts.Save(e, strings.Repeat(".", size), 0, nil))
		if _, bytes := texts.Any().Dirty(); bytes < size || scope.UnweighedWrites() > 0 {
			t.Errorf("a value of %d bytes counts as %d, after %d unweighed writes", size, bytes, scope.UnweighedWrites())
		}
	}
	lists := typedstore.ViewKV[string, cloned](newCache[string, cloned](newState(t, nil), scope, serde.String()))
	must(t, lists.Put("key", cloned{}, 0, nil))
	wantEqual(t, "unweighed writes", scope.UnweighedWrites(), 1)
}
