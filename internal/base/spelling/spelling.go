// Package spelling notices producers that write equal keys as different bytes. Those
// hash to different partitions, so the keys miss each other in a join or an aggregation.
//
// No task sees both copies of such a key, except by chance. But each producer's keys
// reach every partition, so each task sees both habits: with and without a space after
// a colon, say. Producers that share their habits agree, even if ours are others.
//
// Sources make a [Watch], and key serdes feed it. It travels in the context, so it
// passes through serdes that wrap others.
package spelling

import (
	"context"
	"fmt"

	"github.com/millrace/millrace/internal/base/fatal"
)

// Remedy is the way out wherever equal keys have other bytes.
const Remedy = "read the topic as a stream and Repartition it (then ToTable, for a table), which writes all keys alike"

// maxRemembered bounds each of a watch's maps. A key that is a map has endless layouts.
const maxRemembered = 4096

// Watch holds the habits that one task has seen in topics whose keys must meet.
// Only the goroutine that runs the task uses it.
type Watch struct {
	habits map[string]sighting
	// plainLayouts holds the JSON layouts that were found to be our own.
	plainLayouts map[uint64]struct{}
	// written maps the hash of our bytes for a key to the hash of its producer's.
	written map[uint64]uint64
}

type sighting struct{ topic, form string }

// NewWatch returns a watch that has seen nothing.
func NewWatch() *Watch {
	return &Watch{habits: map[string]sighting{}, plainLayouts: map[uint64]struct{}{}, written: map[uint64]uint64{}}
}

type contextKey struct{}

// With returns a context that carries the watch.
func With(ctx context.Context, w *Watch) context.Context {
	return context.WithValue(ctx, contextKey{}, w)
}

// From returns the context's watch, or nil if the bytes of keys do not matter.
func From(ctx context.Context) *Watch {
	w, _ := ctx.Value(contextKey{}).(*Watch)
	return w
}

// Note records the form that a habit takes in a key of a topic, such as "with
// upper-case letters", and fails if an earlier key had another.
func (w *Watch) Note(topic, habit, form string) error {
	first, seen := w.habits[habit]
	if seen && first.form != form {
		return conflict("a key on topic %q is written %.200s, but one on topic %q %.200s", topic, form, first.topic, first.form)
	}
	if !seen && len(w.habits) < maxRemembered {
		w.habits[habit] = sighting{topic, form}
	}
	return nil
}

// conflict is fatal. Neither record is at fault, so a policy that skipped the later would lose good data at random.
func conflict(format string, args ...any) error {
	return fatal.Mark(fmt.Errorf("%s, so equal keys may lie in different partitions: %s", fmt.Sprintf(format, args...), Remedy))
}
