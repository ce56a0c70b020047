package schemareg

import (
	"maps"
	"sync"
	"sync/atomic"
)

// cache is a bounded map that is read without a lock. A write copies it, which
// costs less than the request to the registry that comes before each one.
type cache[K comparable, V any] struct {
	writing sync.Mutex
	entries atomic.Pointer[map[K]V]
}

func (c *cache[K, V]) get(key K) (value V, ok bool) {
	if entries := c.entries.Load(); entries != nil {
		value, ok = (*entries)[key]
	}
	return value, ok
}

// put evicts an arbitrary entry when the cache holds limit of them.
func (c *cache[K, V]) put(key K, value V, limit int) {
	c.writing.Lock()
	defer c.writing.Unlock()
	next := map[K]V{}
	if entries := c.entries.Load(); entries != nil {
		next = maps.Clone(*entries)
	}
	delete(next, key)
	for victim := range next {
		if len(next) < limit {
			break
		}
		delete(next, victim)
	}
	next[key] = value
	c.entries.Store(&next)
}
