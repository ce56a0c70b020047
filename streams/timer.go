package streams

import (
	"context"
	"time"

	"github.com/millrace/millrace/internal/engine/operator/process"
	"github.com/millrace/millrace/internal/engine/operator/timequeue"
)

// TimerStore is a declared set of [Timers].
type TimerStore[K any] struct{ declaredStore }

// TimerStore declares timers for one processor. It takes [KeySerde], [InMemory],
// [KeyedByRecord] and the options of changelogs.
//
// An [EventTime] timer fires once the processor's clock is past its time, before
// the record that moved the clock. That clock is the largest timestamp that the
// processor has seen, held back while upstream may still send older records. A
// [WallClock] timer fires within about a commit interval of its time.
func (b *Builder) TimerStore[K any](name string, domain TimeDomain, options ...StepOption) TimerStore[K] {
	return TimerStore[K]{declaredStore{process.DeclareTimers[K](b.steps.Step("timers", name, stepOptions(options)),
		timequeue.Domain(domain))}}
}

// Timers holds at most one timer for each key. Timers are state: they are committed
// with the task's output, and move with the task. Each fires once, in order of
// time and then of encoded key.
type Timers[K any] struct{ timers *process.Timers[K] }

// Timers returns the task's part of a connected timer store, and makes fire the
// function that its timers call. Call it once, while the processor is being made.
func (p *ProcessorContext[K, V]) Timers[TK any](s TimerStore[TK], fire func(ctx context.Context, key TK, at time.Time) error) *Timers[TK] {
	timers := process.Opened[*process.Timers[TK]](p.runner, s.store)
	if ctx := p.runner.Step.Context(); timers != nil && fire != nil {
		timers.OnTimer(func(key TK, at int64) error { return fire(ctx, key, time.UnixMilli(at).UTC()) })
	}
	return &Timers[TK]{timers}
}

// Set gives a key its timer, in place of any other. One that is already due fires
// after the call in hand. A timer that is firing may set only later ones. In
// [Stream.ProcessValues] the key must be the one in hand.
func (t *Timers[K]) Set(key K, at time.Time) error { return t.timers.Set(key, at) }

// Cancel removes a key's timer, if it has one.
func (t *Timers[K]) Cancel(key K) error { return t.timers.Cancel(key) }

// Get returns the time of a key's timer, and whether it has one.
func (t *Timers[K]) Get(key K) (time.Time, bool, error) {
	at, found, err := t.timers.Get(key)
	if !found {
		return time.Time{}, false, err
	}
	return time.UnixMilli(at).UTC(), true, err
}
