package task

import (
	"context"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/serde"
)

// A muted task belongs to a shadow. It keeps its stores and writes its internal topics
// as any other does, but nothing leaves it for the application's outputs.

// mutedKey finds, in a context, the function that says whether the work is muted.
type mutedKey struct{}

// WithMuted returns a context for which [MutedIn] asks muted. A task makes its own, but for
// that of a global table, which has no outputs and is never told of the cut-over.
func WithMuted(ctx context.Context, muted func() bool) context.Context {
	return context.WithValue(ctx, mutedKey{}, muted)
}

// MutedIn reports whether a context is that of muted work. Any goroutine may call it.
func MutedIn(ctx context.Context) bool {
	muted, found := ctx.Value(mutedKey{}).(func() bool)
	return found && muted()
}

// startMuted returns the task's context, which tells user code whether the task is muted.
func (t *Task) startMuted(ctx context.Context) context.Context {
	t.muted.Store(t.config.Muted)
	if t.config.Spec.Subtopology.Global {
		return ctx
	}
	return WithMuted(ctx, t.muted.Load)
}

// Muted reports whether the task's outputs are muted. Any goroutine may call it.
func (t *Task) Muted() bool { return t.muted.Load() }

// Unmute lets the task's results out from here on, after those of the write-out, which may be nil.
// All that the task has processed must be committed: a replay of muted work would not be muted.
func (t *Task) Unmute(writeOut *WriteOut) {
	t.muted.Store(false)
	t.writeOut.begin(writeOut)
}

// keepMutedLetters carries the count of [Task.countMutedLetter] on from the last commit, for as long as the task is muted.
func (t *Task) keepMutedLetters() {
	if _, found := t.numbers.loaded.Get(offsetmeta.MutedLettersEntry); found && t.Muted() {
		t.numbers.named(offsetmeta.MutedLettersEntry, 0)
	}
}

// countMutedLetter counts a failed record that no redrive can bring back. The count is committed, so that a cut-over finds it.
func (t *Task) countMutedLetter() { t.numbers.named(offsetmeta.MutedLettersEntry, 0).Add(1) }

// Muted reports whether the step's task is muted.
func (s *Step) Muted() bool { return s.task.muted.Load() }

// CountMuted counts a record that was kept from an output.
func (s *Step) CountMuted(output string) { s.task.counters.muted.add(s.task.numbers, output) }

// SendOutput is [Step.Send] for a record that leaves the application. A muted task only counts it, under the name
// of the output. It still fails if the topic would refuse it, as the failure decides what becomes of the record's state.
func (s *Step) SendOutput(output string, to *Destination, partition int32, key, value []byte, time int64, headers []serde.Header) error {
	if !s.Muted() {
		return s.Send(to, partition, key, value, time, headers)
	}
	if _, err := to.check(partition, &record.Raw{Key: key, Value: value, Time: time, Headers: headers}); err != nil {
		return err
	}
	s.CountMuted(output)
	return nil
}

// namedCounts counts by name since the last seal. The counts are undone with a failed record.
type namedCounts map[string]*Int64State

func (c *namedCounts) add(numbers *numberSet, name string) {
	count := (*c)[name]
	if count == nil {
		if *c == nil {
			*c = namedCounts{}
		}
		count = numbers.local(0)
		(*c)[name] = count
	}
	count.Add(1)
}

// take returns the counts, and starts them again from zero.
func (c namedCounts) take() (counts map[string]int64) {
	for name, count := range c {
		if count.value == 0 {
			continue
		}
		if counts == nil {
			counts = map[string]int64{}
		}
		counts[name] = count.value
		count.value = 0
	}
	return counts
}
