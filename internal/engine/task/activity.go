package task

// activity is the step last entered and the offset last taken up. The task's goroutine writes them
// several times a record, and a watchdog reads them once a second, only to name the place of a stall.
//
// An atomic store is a memory barrier, which costs more than many a step. So these are plain words, of which Go's memory
// model promises that a racing read gives some value that was written. A stalled task writes none, so its last are seen.
type activity struct {
	step   int32
	offset int64
}

// sample may be called from any goroutine.
//
//go:norace
//go:noinline
func (a *activity) sample() (step int32, offset int64) { return a.step, a.offset }
