package task

import "github.com/millrace/millrace/internal/storage/typedstore"

// cacheSet is a task's write-back caches, from upstream to downstream.
type cacheSet []typedstore.Cache

// dirty returns the rows that have changed since the last flush, and their size.
func (s cacheSet) dirty() (rows, bytes int) {
	for _, cache := range s {
		moreRows, moreBytes := cache.Dirty()
		rows += moreRows
		bytes += moreBytes
	}
	return rows, bytes
}

func (s cacheSet) clean() bool {
	rows, _ := s.dirty()
	return rows == 0
}

// trim evicts unchanged rows until they fit in size bytes. Changed rows count towards the commit instead.
func (s cacheSet) trim(size int) {
	var unchanged, changed int
	for _, cache := range s {
		cleanBytes, dirtyBytes := sizesOf(cache)
		unchanged += cleanBytes
		changed += dirtyBytes
	}
	// A sweep also passes over the changed rows, so it waits until there is enough to evict.
	if unchanged <= size+changed/8 {
		return
	}
	// A little below the limit, so that sweeps are rare.
	keep := 0.9 * float64(size) / float64(unchanged)
	for _, cache := range s {
		cleanBytes, dirtyBytes := sizesOf(cache)
		cache.Trim(dirtyBytes + int(keep*float64(cleanBytes)))
	}
}

func sizesOf(cache typedstore.Cache) (clean, dirty int) {
	_, dirty = cache.Dirty()
	return max(cache.Size()-dirty, 0), dirty
}
