package task

import "slices"

// Replay asks a task's next incarnation to start from the committed offsets in write-through
// mode, in which it can undo a failed record.
type Replay struct {
	// Through holds, for each input, the position that the replay must pass.
	Through []int64
	// Rejected holds the records whose output the broker refused.
	Rejected map[Origin]error
	// IdleTimeout, in milliseconds, is set if the work includes that of a timeout. The replay lasts until
	// that can have fired again, or a bad result of it would never be skipped, and would hold up the rest.
	IdleTimeout int64
}

// rejection is a broker's refusal of a record's output.
type rejection struct{ error }

func (r rejection) Unwrap() error { return r.error }

// The methods below take a nil *Replay for a task that is in none.

// rejectionOf returns the error with which a record is to fail, or nil.
func (r *Replay) rejectionOf(origin Origin) error {
	if r == nil || r.Rejected[origin] == nil {
		return nil
	}
	return rejection{r.Rejected[origin]}
}

// extendedTo returns a replay that also passes the inputs' positions.
func (r *Replay) extendedTo(inputs []*input) *Replay {
	next := &Replay{Rejected: map[Origin]error{}}
	for i, in := range inputs {
		next.Through = append(next.Through, in.position)
		if r != nil {
			next.Through[i] = max(in.position, r.Through[i])
			next.Rejected = r.Rejected
			next.IdleTimeout = r.IdleTimeout
		}
	}
	return next
}

// awaitsTimeout reports whether a task that has run for so many milliseconds may have yet to repeat an idle timeout.
func (r *Replay) awaitsTimeout(running int64) bool {
	return r != nil && r.IdleTimeout > 0 && running < r.IdleTimeout+writeThroughFor.Milliseconds()
}

func (r *Replay) passedBy(inputs []*input) bool {
	return r != nil && !slices.ContainsFunc(inputs, func(in *input) bool { return in.position < r.Through[in.index] })
}
