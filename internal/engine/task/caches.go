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

// trim evicts unchanged rows until the caches together fit in size bytes.
func (s cacheSet) trim(size int) {
	total := 0
	for _, cache := range s {
		total += cache.Size()
	}
	if total <= size {
		return
	}
	// A little below the limit, so that sweeps are rare.
	keep := 0.9 * float64(size) / float64(total)
	for _, cache := range s {
		cache.Trim(int(keep * float64(cache.Size())))
	}
}
