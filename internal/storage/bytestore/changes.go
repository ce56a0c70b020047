package bytestore

import (
	"slices"
	"sync"
	"sync/atomic"
)

const (
	// changeFeedBytes bounds the memory of one store's changed keys, however many read them.
	changeFeedBytes = 1 << 20
	// changeOverhead estimates the memory of a change beyond its key.
	changeOverhead = 32
)

// ChangeFeed numbers a store's committed writes while anyone watches, and keeps the keys of the latest.
// A write is listed only once it can be read. Any goroutine may use a ChangeFeed.
type ChangeFeed struct {
	end atomic.Int64

	mu sync.Mutex
	// keys are those of the changes just before end.
	keys     []string
	bytes    int
	watchers []*func()
}

// Watch calls wake after each commit that changes the store, until stop is called. Wake must not block or use the feed.
func (f *ChangeFeed) Watch(wake func()) (stop func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.watchers = append(f.watchers, &wake)
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.watchers = slices.DeleteFunc(f.watchers, func(w *func()) bool { return w == &wake })
	}
}

// End returns the number of the next change.
func (f *ChangeFeed) End() int64 { return f.end.Load() }

// Key returns the key of a change before [ChangeFeed.End], unless the feed has let it go.
func (f *ChangeFeed) Key(number int64) (key string, kept bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	index := number - (f.end.Load() - int64(len(f.keys)))
	if index < 0 {
		return "", false
	}
	return f.keys[index], true
}

// publish lists a store's share of the writes that have just been committed.
func (f *ChangeFeed) publish(store *Store, writes []Write) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.watchers) == 0 {
		return
	}
	var added int64
	for i := range writes {
		if writes[i].Store == store && writes[i].kind == rowWrite {
			f.add(string(writes[i].Key))
			added++
		}
	}
	if added == 0 {
		return
	}
	f.end.Add(added)
	for _, wake := range f.watchers {
		(*wake)()
	}
}

func (f *ChangeFeed) add(key string) {
	f.keys = append(f.keys, key)
	f.bytes += changeOverhead + len(key)
	for f.bytes > changeFeedBytes {
		f.bytes -= changeOverhead + len(f.keys[0])
		f.keys[0] = ""
		f.keys = f.keys[1:]
	}
}
