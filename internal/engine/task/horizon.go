package task

// horizon is a time before which a step may delete rows.
type horizon struct {
	measure           func() int64
	sealed, committed int64
}

// SafeDeleteTime takes the time before which a step's rows have expired, and returns the
// time before which it may delete them. Under at-least-once that is a commit
// behind: a tombstone can reach the changelog while the clock that caused it does
// not reach the offsets, and the replay would then reopen a window without its rows.
func (s *Step) SafeDeleteTime(expired func() int64) func() int64 {
	if !s.task.config.AtLeastOnce {
		return expired
	}
	h := &horizon{measure: expired}
	s.task.horizons = append(s.task.horizons, h)
	return func() int64 { return min(h.committed, expired()) }
}

func (t *Task) sealHorizons() {
	for _, h := range t.horizons {
		h.sealed = h.measure()
	}
}

func (t *Task) commitHorizons() {
	for _, h := range t.horizons {
		h.committed = h.sealed
	}
}
