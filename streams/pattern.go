package streams

import (
	"time"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/pattern"
)

// Pattern describes a sequence of one key's records, in named stages, for [FindPattern].
// Each method returns a changed copy. It must have a time bound: see [Pattern.Within].
//
// A partial match offers each record to its next stage, then to its current stage if that
// repeats, and then to [Pattern.Without]. It never goes back on a record that it has taken.
// A pattern's functions must not change their arguments.
type Pattern[V any] struct{ spec pattern.Spec }

// NewPattern returns a pattern of one stage. Each record for which accepts returns true begins a partial match.
func NewPattern[V any](stage string, accepts func(V) bool) Pattern[V] {
	return Pattern[V]{}.Eventually(stage, accepts)
}

// Next adds a stage that must take the key's very next record. Any other ends the partial match.
func (p Pattern[V]) Next(stage string, accepts func(V) bool) Pattern[V] {
	return Pattern[V]{p.spec.Then(stage, true, plainCondition(accepts))}
}

// Eventually adds a stage that takes the first record that it accepts, and passes over others.
func (p Pattern[V]) Eventually(stage string, accepts func(V) bool) Pattern[V] {
	return Pattern[V]{p.spec.Then(stage, false, plainCondition(accepts))}
}

// Repeat has the last stage take from least to most records, and pass over others between them.
func (p Pattern[V]) Repeat(least, most int) Pattern[V] {
	return Pattern[V]{p.spec.Repeat(least, most, false)}
}

// RepeatInARow is [Pattern.Repeat] with no other record between them.
func (p Pattern[V]) RepeatInARow(least, most int) Pattern[V] {
	return Pattern[V]{p.spec.Repeat(least, most, true)}
}

// Without ends a partial match at a record that forbidden accepts, once the last stage has
// enough records and until the next stage takes one. At the end of a pattern it asks for
// an absence: the match is complete when its time bound passes with no such record.
func (p Pattern[V]) Without(forbidden func(V) bool) Pattern[V] {
	return Pattern[V]{p.spec.Without(plainCondition(forbidden))}
}

// Where adds a condition to the last stage, or to the [Pattern.Without] that follows it.
// It also sees the records that the partial match has taken, of which the first stage has none at first.
func (p Pattern[V]) Where(accepts func(value V, taken Match[V]) bool) Pattern[V] {
	var c pattern.Condition
	if accepts != nil {
		c.Related = func(value any, taken []pattern.Event) bool { return accepts(*value.(*V), publicMatch[V](taken)) }
	}
	return Pattern[V]{p.spec.Where(c)}
}

// Within sets the time bound: a match's last record is at most bound after its first.
func (p Pattern[V]) Within(bound time.Duration) Pattern[V] {
	p.spec.Within = bound
	p.spec.Bounded = true
	return p
}

// Overlapping lets a record be in several matches. By default the partial match that completes
// first, or the oldest of those that complete together, ends all that share a record with it.
func (p Pattern[V]) Overlapping() Pattern[V] {
	p.spec.Overlapping = true
	return p
}

//go:noinline
func plainCondition[V any](accepts func(V) bool) (c pattern.Condition) {
	if accepts != nil {
		c.Plain = func(value any) bool { return accepts(*value.(*V)) }
	}
	return c
}

// Match is the records that a whole or partial match has taken.
type Match[V any] struct {
	// Records is in order.
	Records []MatchedRecord[V]
}

// MatchedRecord is one record of a [Match].
type MatchedRecord[V any] struct {
	// Stage is the name of the stage that took it.
	Stage string
	Value V
	Time  time.Time
}

// Values returns those that one stage has taken, in order.
func (m Match[V]) Values(stage string) (values []V) {
	for _, r := range m.Records {
		if r.Stage == stage {
			values = append(values, r.Value)
		}
	}
	return values
}

//go:noinline
func publicMatch[V any](events []pattern.Event) Match[V] {
	records := make([]MatchedRecord[V], len(events))
	for i, e := range events {
		records[i] = MatchedRecord[V]{Stage: e.Stage, Value: *e.Value.(*V), Time: time.UnixMilli(e.Time).UTC()}
	}
	return Match[V]{Records: records}
}

// PatternResults holds the two streams that [FindPattern] returns.
type PatternResults[K, V any] struct {
	// Complete has each match, with the time and headers of its last record. One that
	// ends with an absence is dated by its time bound.
	Complete Stream[K, Match[V]]
	// TimedOut has each partial match that was still possible at its time bound, dated by that.
	TimedOut Stream[K, Match[V]]
}

// FindPattern looks for a pattern in each key's records, and keeps partial matches in
// the named store. They time out by the clock of [Stream.InOrder], and by its [IdleTimeout].
// Tombstones are counted and dropped. It takes [MaxPartialMatches].
func FindPattern[K, V any](in Ordered[K, V], name string, p Pattern[V], options ...StepOption) PatternResults[K, V] {
	out := pattern.Add(in.sorted.Builder.Step("pattern", name, stepOptions(options)), in.sorted, p.spec, pattern.Results{
		Records: operator.RecordTypeOf[K, Match[V]](),
		Of:      func(events []pattern.Event) any { return new(publicMatch[V](events)) },
	})
	return PatternResults[K, V]{
		Complete: Stream[K, Match[V]]{operator.TypedStream[K, Match[V]](out[pattern.Matched])},
		TimedOut: Stream[K, Match[V]]{operator.TypedStream[K, Match[V]](out[pattern.TimedOut])},
	}
}

// MaxPartialMatches bounds the partial matches of each key in [FindPattern]. Beyond it, the
// oldest is counted and dropped. The default is 100.
func MaxPartialMatches(count int) StepOption { return StepOption(pattern.MaxPartialMatches.Is(count)) }
