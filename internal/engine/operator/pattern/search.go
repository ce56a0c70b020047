package pattern

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator/order"
)

// search is the partial matches of one key, for one record or timer.
type search struct {
	*matcher
	state *order.KeyState
	// open is in the order in which they began. It had countBefore when it was read.
	open        []*partial
	countBefore int
	// ended has those that are no longer open. Their entries may be due for deletion.
	ended []*partial

	// current is the record in hand, if there is one. Its entry would have index.
	current *record.Ref
	index   int64
	// verdicts holds what plain conditions have said of it, so that each is asked once.
	verdicts map[*Condition]bool
	// decoded holds the entries that conditions have been shown.
	decoded map[int64]Event
}

func (m *matcher) open(state *order.KeyState) (*search, error) {
	partials, ok := parseSummary(state.Summary, len(m.stages))
	if !ok {
		return nil, m.follower.FormatError()
	}
	s := &search{matcher: m, state: state, open: partials, countBefore: len(partials), index: state.UnusedIndex()}
	for _, p := range partials {
		s.index = max(s.index, p.last().index+1) // After a torn commit it may have no entry.
	}
	return s, nil
}

// offer shows a record to every partial match, and returns the matches that it completes, oldest first.
func (s *search) offer(r *record.Ref) (matches []*partial, err error) {
	s.current = r
	s.verdicts = map[*Condition]bool{}
	if err := s.moveAll(); err != nil {
		return nil, err
	}
	if err := s.begin(); err != nil {
		return nil, err
	}
	if anyHolds(s.open, s.index) {
		if err := s.keepCurrent(); err != nil {
			return nil, err
		}
	}
	for i := slices.IndexFunc(s.open, s.complete); i >= 0; i = slices.IndexFunc(s.open, s.complete) {
		matches = append(matches, s.open[i])
		s.endAsMatch(s.open[i])
	}
	for len(s.open) > s.maxPartial {
		s.end(s.open[0])
		s.follower.Step.Dropped(TooMany).Add(1)
	}
	return matches, nil
}

func (s *search) moveAll() error {
	var kept []*partial
	for _, p := range s.open {
		chosen, err := s.choose(p, func(conditions []Condition) (bool, error) { return s.meets(p, conditions) })
		switch {
		case err != nil:
			return err
		case chosen == abandon:
			s.ended = append(s.ended, p)
		default:
			p.apply(chosen, s.index)
			kept = append(kept, p)
		}
	}
	s.open = kept
	return nil
}

// begin starts a partial match, if the first stage accepts the record in hand.
func (s *search) begin() error {
	p := &partial{start: s.current.Time}
	if met, err := s.meets(p, s.stages[0].Accepts); !met || err != nil {
		return err
	}
	p.taken = []taken{{index: s.index}}
	s.open = append(s.open, p)
	s.latestStart.Set(max(s.latestStart.Get(), p.start))
	return nil
}

func (s *search) meets(p *partial, conditions []Condition) (bool, error) {
	for i := range conditions {
		if met, err := s.ask(p, &conditions[i]); !met || err != nil {
			return false, err
		}
	}
	return true, nil
}

func (s *search) ask(p *partial, c *Condition) (bool, error) {
	if c.Plain != nil {
		if _, asked := s.verdicts[c]; !asked {
			s.verdicts[c] = c.Plain(s.current.Value)
		}
		return s.verdicts[c], nil
	}
	if s.decoded == nil {
		s.decoded = map[int64]Event{}
	}
	events, whole, err := s.events(p, s.decoded)
	if !whole || err != nil {
		return false, err
	}
	return c.Related(s.current.Value, events), nil
}

// events reads the records of a partial match, through a cache. They are not whole only
// after a torn commit in which the partial match ended, so its result has been written.
func (s *search) events(p *partial, cache map[int64]Event) (events []Event, whole bool, err error) {
	for _, t := range p.taken {
		event, cached := cache[t.index]
		if !cached {
			entry, time, err := s.state.Entry(t.index)
			if entry == nil || err != nil {
				return nil, false, err
			}
			event = Event{Value: s.values.Type.New(), Time: time}
			if err := s.values.DecodeStored(entry, event.Value); err != nil {
				return nil, false, fmt.Errorf("store %q: decode a record of a partial match: %w", s.follower.Store.Name, err)
			}
			cache[t.index] = event
		}
		event.Stage = s.stages[t.stage].Name
		events = append(events, event)
	}
	return events, true, nil
}

func (s *search) keepCurrent() error {
	entry, err := s.values.Encode(nil, s.current.Value)
	if err != nil {
		return fmt.Errorf("store %q: encode a value: %w", s.follower.Store.Name, err)
	}
	return s.state.PutEntry(s.index, entry, s.current.Time)
}

func (s *search) end(p *partial) { s.endIf(func(other *partial) bool { return other == p }) }

// endAsMatch also ends the partial matches that share a record with a match, unless matches may overlap.
func (s *search) endAsMatch(match *partial) {
	if s.overlapping {
		s.end(match)
	} else {
		s.endIf(match.overlaps)
	}
}

func (s *search) endIf(test func(*partial) bool) {
	var kept []*partial
	for _, p := range s.open {
		if test(p) {
			s.ended = append(s.ended, p)
		} else {
			kept = append(kept, p)
		}
	}
	s.open = kept
}

// overdue reports whether the oldest partial match can take no record of a time.
func (s *search) overdue(time int64) bool {
	return len(s.open) > 0 && s.deadline(s.open[0].start) < time
}

// expireOldest ends a partial match at its time bound. It is a match if all that it waited for was an absence.
func (s *search) expireOldest() error {
	p, port := s.open[0], TimedOut
	if s.hasAllRecords(p) {
		port = Matched
		s.endAsMatch(p)
	} else {
		s.end(p)
	}
	if s.next[port] == nil {
		return nil
	}
	time := s.deadline(p.start)
	return s.follower.Step.Release(func() error {
		if err := s.follower.Keys.DecodeStored(s.state.Key, s.key); err != nil {
			return fmt.Errorf("store %q: decode a key: %w", s.follower.Store.Name, err)
		}
		return s.emit(port, p, record.Ref{Key: s.key, Time: time})
	}, func() record.Raw {
		first, _, _ := s.state.Entry(p.taken[0].index) // A disk that fails stops the task anyway.
		return record.Raw{Key: s.state.Key, Value: first, Time: time}
	})
}

// emit forwards a partial match as the value of a result. It shares no value with another result.
func (s *search) emit(port int, p *partial, result record.Ref) error {
	if s.next[port] == nil {
		return nil
	}
	events, whole, err := s.events(p, map[int64]Event{})
	if !whole || err != nil {
		return err
	}
	result.Value = s.results.Of(events)
	if err := s.next[port](&result); err != nil {
		return err
	}
	s.follower.Step.MarkActive()
	return nil
}

// save writes what has changed, and sets the key's timer.
func (s *search) save() error {
	s.follower.Step.MarkActive()
	s.partials.Add(int64(len(s.open) - s.countBefore))
	if err := s.deleteUnused(); err != nil {
		return err
	}
	if len(s.open) == 0 {
		return s.state.Clear()
	}
	if summary := appendSummary(nil, s.open); !bytes.Equal(summary, s.state.Summary) {
		if err := s.state.Save(summary); err != nil {
			return err
		}
	}
	return s.state.SetTimer(s.deadline(s.open[0].start))
}

// deleteUnused deletes the entries that only ended partial matches hold.
func (s *search) deleteUnused() error {
	var indexes []int64
	for _, p := range s.ended {
		for _, t := range p.taken {
			indexes = append(indexes, t.index)
		}
	}
	slices.Sort(indexes)
	for _, index := range slices.Compact(indexes) {
		if anyHolds(s.open, index) {
			continue
		}
		if err := s.state.DeleteEntry(index); err != nil {
			return err
		}
	}
	return nil
}
