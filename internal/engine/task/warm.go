package task

import (
	"math"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/typedstore"
)

// warmable is a cache with [typedstore.AnyKV.Warm].
type warmable interface{ Warm(keys [][]byte) }

// warmer tells a task's caches the keys of the records that come next. That is only a hint, and changes no result.
type warmer struct {
	caches []warmable
	keys   [typedstore.WarmKeys][]byte
}

func (w *warmer) open(caches cacheSet) {
	for _, cache := range caches {
		if c, ok := cache.(warmable); ok {
			w.caches = append(w.caches, c)
		}
	}
}

// warm passes on the first few keys of some records, and returns the offset at which to call it again.
func (w *warmer) warm(records []record.Raw) (next int64) {
	if len(w.caches) == 0 {
		return math.MaxInt64
	}
	keys := w.keys[:min(len(records), len(w.keys))]
	for i := range keys {
		keys[i] = records[i].Key
	}
	for _, cache := range w.caches {
		cache.Warm(keys)
	}
	clear(keys)
	return records[len(keys)-1].Offset + 1
}
