package parity

import (
	"bytes"
	"cmp"
	"math"
	"slices"
)

// The sides of a stream-stream join.
const (
	leftSide = iota
	rightSide
)

// streamJoin describes the stream-stream join of a topology, whose results go to "out".
type streamJoin struct {
	// reach gives how far before and after a left record its partners may be.
	reach func(Sizes) (before, after int64)
	// outer says of each side whether it emits its unmatched records.
	outer [2]bool
	// arrivals returns what an input becomes on its way to the join.
	arrivals func(in Message) []arrival
}

// arrival is a record that reaches one side of a join.
type arrival struct {
	Message
	side int
}

func even(s Sizes) (before, after int64) { return s.Size, s.Size }

func uneven(s Sizes) (before, after int64) { return s.Size, s.Other }

// byTopic sends in-a to the left, and in-b to the right.
func byTopic(in Message) []arrival {
	if in.Topic == "in-a" {
		return []arrival{{in, leftSide}}
	}
	return []arrival{{in, rightSide}}
}

// toBothSides sends a record to the left, and then its primed value to the right.
func toBothSides(in Message) []arrival {
	primed := in
	if in.Value != nil {
		primed.Value = []byte(prime(string(in.Value)))
	}
	return []arrival{{in, leftSide}, {primed, rightSide}}
}

// leftRekeyed is byTopic with a selectKey step on in-a.
func leftRekeyed(in Message) []arrival {
	if in.Topic != "in-a" {
		return byTopic(in)
	}
	if in.Value == nil {
		return nil
	}
	in.Key = in.Value[:min(1, len(in.Value))]
	return byTopic(in)
}

// life is how long Java's stores keep a record.
func (j streamJoin) life(s Sizes) int64 {
	before, after := j.reach(s)
	return before + after + s.Grace
}

// joinRules has a field for each deliberate difference in a join's results. The zero value is Kafka Streams.
type joinRules struct {
	keepsPartners, releasesOnTime, waitsForGrace, waitsForUpstream bool
}

// joinModel works out a join's results from its input, with no code of the library's. Changing one of
// its rules gives exactly the records that a deliberate difference adds, removes or moves.
type joinModel struct {
	streamJoin
	joinRules
	sizes Sizes

	// now is the newest time of any arrival, and upstream that of in-a before the current event.
	now, upstream int64
	sides         [2]modelSide
	// waiting holds the unmatched records of both sides, in the order in which they would leave.
	waiting []*arrival
	// remembered is what Java takes for the oldest waiting time. It is the last that its scan saw.
	remembered int64
	results    []Message
}

type modelSide struct {
	records []*arrival
	// newestKeyed is the newest time of a record with a key, and newestComplete of one with a value too.
	newestKeyed, newestComplete int64
}

// results returns the join's results for each event of a case.
func (j streamJoin) results(c Case, rules joinRules) [][]Message {
	m := joinModel{streamJoin: j, joinRules: rules, sizes: c.Sizes, remembered: math.MaxInt64}
	var trace [][]Message
	for _, event := range c.Events {
		m.results = nil
		for _, a := range j.arrivals(*event.Input) {
			m.receive(&a)
		}
		trace = append(trace, m.results)
		if event.Input.Topic == "in-a" {
			m.upstream = max(m.upstream, event.Input.Time)
		}
	}
	return trace
}

func (m *joinModel) receive(a *arrival) {
	m.now = max(m.now, a.Time)
	if a.Key == nil {
		if a.Value != nil && m.outer[a.side] {
			m.emit(a, nil, a.Headers)
		}
		return
	}
	own := &m.sides[a.side]
	own.newestKeyed = max(own.newestKeyed, a.Time)
	if a.Value == nil {
		return
	}
	own.newestComplete = max(own.newestComplete, a.Time)
	own.records = append(own.records, a)
	if a.Time == m.now {
		m.release(a)
	}
	partners := m.partners(a)
	for _, partner := range partners {
		m.emit(a, partner, a.Headers)
	}
	m.waiting = slices.DeleteFunc(m.waiting, func(w *arrival) bool { return slices.Contains(partners, w) })
	if len(partners) > 0 || !m.outer[a.side] {
		return
	}
	if !m.mustWait(a) {
		m.emit(a, nil, a.Headers)
		return
	}
	m.remembered = min(m.remembered, a.Time)
	m.waiting = append(m.waiting, a)
	slices.SortStableFunc(m.waiting, func(x, y *arrival) int {
		return cmp.Or(cmp.Compare(x.Time, y.Time), cmp.Compare(y.side, x.side), bytes.Compare(x.Key, y.Key))
	})
}

// ahead returns how far after a side's records their partners may be.
func (m *joinModel) ahead(side int) int64 {
	before, after := m.reach(m.sizes)
	if side == leftSide {
		return after
	}
	return before
}

func (m *joinModel) closed(a *arrival) bool { return a.Time+m.ahead(a.side)+m.sizes.Grace < m.now }

// kept reports whether a record can still be found by a partner.
func (m *joinModel) kept(a *arrival) bool {
	side, life := m.sides[a.side], m.life(m.sizes)
	if !m.keepsPartners {
		return a.Time+life > side.newestKeyed
	}
	newest := side.newestComplete
	if m.waitsForUpstream {
		newest = min(newest, m.upstream)
	}
	return a.Time+max(life, m.ahead(a.side)+1) > newest
}

func (m *joinModel) mustWait(a *arrival) bool {
	if m.waitsForGrace {
		return m.kept(a) && !m.closed(a)
	}
	return a.Time+m.ahead(a.side) >= m.now
}

// partners returns the records of the same key on the other side that are in the window, oldest first.
func (m *joinModel) partners(a *arrival) (found []*arrival) {
	for _, p := range m.sides[1-a.side].records {
		if sameBytes(p.Key, a.Key) && p.Time <= a.Time+m.ahead(a.side) && a.Time <= p.Time+m.ahead(p.side) && m.kept(p) {
			found = append(found, p)
		}
	}
	slices.SortStableFunc(found, func(x, y *arrival) int { return cmp.Compare(x.Time, y.Time) })
	return found
}

// release emits the waiting records whose windows have closed.
func (m *joinModel) release(trigger *arrival) {
	// Java's sum overflows in the same way while it remembers nothing.
	if !m.releasesOnTime && m.remembered+m.ahead(trigger.side)+m.sizes.Grace >= m.now {
		return
	}
	m.remembered = math.MaxInt64
	var open [2]bool
	for _, w := range m.waiting {
		m.remembered = w.Time
		if open[leftSide] && open[rightSide] {
			break
		}
		if m.closed(w) {
			m.emit(w, nil, trigger.Headers)
		} else {
			open[w.side] = true
		}
	}
	m.waiting = slices.DeleteFunc(m.waiting, m.closed)
}

// emit adds the result for a record and its partner, which is nil if it has none.
func (m *joinModel) emit(a, partner *arrival, headers string) {
	values, time := [2]string{"null", "null"}, a.Time
	values[a.side] = string(a.Value)
	if partner != nil {
		values[partner.side] = string(partner.Value)
		time = max(time, partner.Time)
	}
	value := []byte(pair(values[leftSide], values[rightSide]))
	m.results = append(m.results, Message{Topic: "out", Key: a.Key, Value: value, Time: time, Headers: headers})
}
