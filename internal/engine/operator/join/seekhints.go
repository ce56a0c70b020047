package join

import "github.com/millrace/millrace/internal/engine/task"

const (
	seekHintBytes = 1 << 20
	// seekHintOverhead estimates the memory of a hint beyond its key.
	seekHintOverhead = 64
)

// seekHints remembers, for recent keys, a time before which the key has no waiting record. Without one, each release
// of a busy key would pass over the tombstones of a whole wait. All are forgotten when they grow too many, or work is undone.
type seekHints struct {
	times map[string]int64
	bytes int
	// kept counts the changes that were not undone.
	changes int64
	kept    *task.Int64State
}

func newSeekHints(s *task.Step) *seekHints {
	return &seekHints{times: map[string]int64{}, kept: s.LocalInt64(0)}
}

// get returns zero for a key that has no hint.
func (h *seekHints) get(key string) int64 {
	h.forgetIfStale()
	return h.times[key]
}

func (h *seekHints) set(key string, time int64) {
	h.forgetIfStale()
	if _, known := h.times[key]; !known {
		h.bytes += seekHintOverhead + len(key)
	}
	h.times[key] = time
	h.changes++
	h.kept.Set(h.changes)
}

func (h *seekHints) forgetIfStale() {
	if h.kept.Get() == h.changes && h.bytes < seekHintBytes {
		return
	}
	clear(h.times)
	h.bytes = 0
	h.changes = h.kept.Get()
}
