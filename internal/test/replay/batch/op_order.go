package batch

import (
	"cmp"
	"maps"
	"slices"
)

// The steps that sort each key's records, with a grace period of Grace. If Via is [ByRank], the greater value comes first in a tie.
const (
	InOrder Op = "InOrder"
	// Rolling gives the [Checksum] of each record's last N, as far as Size back. A zero is no bound.
	Rolling Op = "Rolling"
	// Pattern looks for the pattern with the number N, within Size. It gives the [Checksum] of each match, and [Mapped]
	// of that of each time-out.
	Pattern Op = "Pattern"
)

// ByRank is the Via of a step that has a tie breaker.
const ByRank = "TieBreaker"

// The patterns. They are about a value's [Class].
const (
	// TwoThenOne is two records that are not of class 1, and then one that is, all in a row.
	TwoThenOne int64 = iota
	// FollowedBy is a record of class 0, and the first of class 1 after it.
	FollowedBy
	// FollowedByOverlapping lets a record of class 1 end several matches.
	FollowedByOverlapping
	// NotFollowedBy is a record of class 0, and none of class 1 after it.
	NotFollowedBy
	// Patterns is how many there are.
	Patterns
)

// Class returns 0, 1 or 2.
func Class(value int64) int64 { return value % 3 }

// ChecksumBase and ChecksumModulus define [Checksum].
const (
	ChecksumBase    = 31
	ChecksumModulus = modulus
)

// Checksum depends on each value and on their order.
func Checksum(values []int64) (checksum int64) {
	for _, value := range values {
		checksum = (checksum*ChecksumBase + value) % ChecksumModulus
	}
	return checksum
}

func init() {
	for op, compute := range map[Op]func(Step, []event) []event{
		InOrder: func(_ Step, events []event) []event { return events },
		Rolling: rolling,
		Pattern: matches,
	} {
		define(op, definition{
			signatures: [][]Shape{{AStream}},
			admit: func(s Step, in []node) error {
				if !absorbs(s.Grace, in[0].disorder) {
					return ErrLate
				}
				return nil
			},
			compute: func(s Step, in []node) node { return inSequence(s, in[0], compute) },
		})
	}
}

// inSequence applies compute to each key's sorted events.
func inSequence(s Step, in node, compute func(Step, []event) []event) node {
	out := in.placed().stream(nil)
	out.holdForTime()
	sign := int64(1)
	if s.Via == ByRank {
		sign = -1
	}
	sorted := byKey(slices.SortedStableFunc(slices.Values(in.events), func(a, b event) int {
		return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(sign*a.Value, sign*b.Value))
	}))
	for _, key := range slices.Sorted(maps.Keys(sorted)) {
		out.events = append(out.events, compute(s, sorted[key])...)
	}
	out.events = inKeyOrder(byTime(out.events))
	// With no repartition, ties keep the order of their topic if they came by one path, which a node does not record.
	unknownTies := s.Via != ByRank && !in.rekeyed && in.crossed == 0 &&
		anyPair(in.events, func(a, b event) bool { return a.Time == b.Time && a.Value != b.Value })
	if unknownTies && s.Op != InOrder {
		out.except(Tie)
	}
	if unknownTies || s.Op == Pattern {
		out.events = inAnyOrder(out.events)
	}
	return out
}

func checksumOf(events ...event) int64 {
	var values []int64
	for _, e := range events {
		values = append(values, e.Value)
	}
	return Checksum(values)
}

func rolling(s Step, events []event) (results []event) {
	for last, e := range events {
		first := slices.IndexFunc(events, func(old event) bool { return s.Size == 0 || e.Time-old.Time <= s.Size })
		if s.N > 0 {
			first = max(first, last+1-int(s.N))
		}
		e.Value = checksumOf(events[first : last+1]...)
		results = append(results, e)
	}
	return results
}

// matches tries each event as the start of a match, and looks ahead as far as the time bound.
func matches(s Step, events []event) (results []event) {
	isEnd := func(e event) bool { return Class(e.Value) == 1 }
	// used is the index of the last event of the last match.
	used := -1
	for i, start := range events {
		if isEnd(start) || s.N != TwoThenOne && Class(start.Value) != 0 {
			continue
		}
		deadline := start.Time + s.Size
		ahead := slices.DeleteFunc(slices.Clone(events[i:]), func(e event) bool { return e.Time > deadline })
		end := slices.IndexFunc(ahead, isEnd)
		give := func(value, time int64) {
			results = append(results, event{Record: Record{Key: start.Key, Value: value, Time: time}})
		}
		switch s.N {
		case TwoThenOne:
			if end == 2 {
				give(checksumOf(ahead[:3]...), ahead[2].Time)
			} else if end < 0 && len(ahead) < 3 {
				give(Mapped(checksumOf(ahead...)), deadline)
			}
		case NotFollowedBy:
			if end < 0 {
				give(checksumOf(start), deadline)
			}
		default:
			if end < 0 {
				give(Mapped(checksumOf(start)), deadline)
			} else if s.N == FollowedByOverlapping || i > used {
				give(checksumOf(start, ahead[end]), ahead[end].Time)
				used = i + end
			}
		}
	}
	return results
}
