package task

// safeDeleteTime is a time before which a step may delete rows under at-least-once.
// It is what expired returned at the seal of the last commit that succeeded.
type safeDeleteTime struct {
	expired           func() int64
	sealed, committed int64
}

func (d *safeDeleteTime) get() int64 { return min(d.committed, d.expired()) }

type safeDeleteTimes []*safeDeleteTime

func (all safeDeleteTimes) seal() {
	for _, d := range all {
		d.sealed = d.expired()
	}
}

func (all safeDeleteTimes) commit() {
	for _, d := range all {
		d.committed = d.sealed
	}
}
