// Package pattern finds sequences of records in each key.
//
// Each record that the first stage accepts begins a partial match. Each later record of the key
// moves every partial match in one way, so they never multiply. One ends as a match, at its
// time bound, at a record that rules it out, or when a match takes one of its records.
package pattern

import (
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/order"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
)

// The step's ports.
const (
	Matched = iota
	TimedOut
	ports
)

// The reasons for which the step lets something go.
const (
	TooMany  = "too many partial matches"
	Repeated = "repeated after a crash"
)

// Results says how matches leave.
type Results struct {
	// Records is the type of a key with a match.
	Records *operator.RecordType
	// Of returns a pointer to the match of some events.
	Of func(events []Event) any
}

// Add adds step to look for a pattern, and returns a stream for each of its ports.
func Add(step *operator.Step, in order.Sorted, spec Spec, results Results) (out [ports]operator.AnyStream) {
	r := spec.check(step)
	values := operator.RequireAnySerde(step, "values", in.Records.Value, in.Values)
	in.Follow(step, storeKind(), r.shape(), func(f *order.Follower) (order.Handler, error) {
		m := &matcher{
			rules: r, results: results, follower: f, values: order.Codec(f.Step, f.Store, values, false),
			partials: f.Step.LocalInt64(0), latestStart: f.Step.LocalInt64(record.NoTime), key: in.Records.Key.New(),
		}
		for port := range ports {
			if f.Step.Attached(port) {
				m.next[port] = results.Records.Forward(f.Step, port)
			}
		}
		f.Step.ReportPending(m.partials)
		return m, m.countPartials()
	})
	for port := range ports {
		out[port] = operator.AnyStream{Port: step.Port(port), Records: results.Records, Keys: in.Keys}
	}
	return out
}

// matcher is the step in one task.
type matcher struct {
	*rules
	results  Results
	follower *order.Follower
	values   *typedstore.AnyCodec
	// next is nil for a port that nothing reads.
	next [ports]func(*record.Ref) error
	// partials counts the partial matches of all keys. None began after latestStart.
	partials, latestStart *task.Int64State
	// key points to the key of a timer.
	key any
}

func (m *matcher) countPartials() error {
	count, latest := 0, int64(record.NoTime)
	for summary, err := range m.follower.Summaries() {
		if err != nil {
			return err
		}
		partials, ok := parseSummary(summary, len(m.stages))
		if !ok {
			return m.follower.FormatError()
		}
		count += len(partials)
		latest = max(latest, partials[len(partials)-1].start)
	}
	m.partials.Set(int64(count))
	m.latestStart.Set(latest)
	return nil
}

// deadline returns the last time at which a partial match can take a record.
func (r *rules) deadline(start int64) int64 { return min(start+r.within, record.MaxTime) }

// LastResultDue implements [order.Handler].
func (m *matcher) LastResultDue() int64 {
	if m.partials.Get() == 0 {
		return record.NoTime
	}
	return m.deadline(m.latestStart.Get())
}

// Uses implements [order.Handler].
func (m *matcher) Uses(summary []byte, index int64) (bool, error) {
	partials, ok := parseSummary(summary, len(m.stages))
	if !ok {
		return false, m.follower.FormatError()
	}
	return anyHolds(partials, index), nil
}

// Record implements [order.Handler].
func (m *matcher) Record(state *order.KeyState, r *record.Ref) error {
	s, err := m.open(state)
	if err != nil {
		return err
	}
	if state.Repeated {
		m.follower.Step.Dropped(Repeated).Add(1)
		return s.save() // The crash may have lost the timer.
	}
	// Timers have done this already, unless a torn commit has put one off.
	for s.overdue(r.Time) {
		if err := s.expireOldest(); err != nil {
			return err
		}
	}
	matches, err := s.offer(r)
	if err != nil {
		return err
	}
	for _, p := range matches {
		if err := s.emit(Matched, p, record.Ref{Key: r.Key, Time: r.Time, Headers: r.Headers}); err != nil {
			return err
		}
	}
	return s.save()
}

// Timer implements [order.Handler]. It ends one partial match, so that a batch can stop before the next.
func (m *matcher) Timer(state *order.KeyState, time int64) error {
	s, err := m.open(state)
	if err != nil {
		return err
	}
	if s.overdue(time + 1) {
		if err := s.expireOldest(); err != nil {
			return err
		}
	}
	return s.save()
}
