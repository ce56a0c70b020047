package task

import (
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/watermark"
)

// writers is what a task knows of the tasks that write one of its internal topics.
// Only the goroutine that runs the task uses it.
type writers struct {
	// latest is from the last poll, and is nil before the first.
	latest *watermark.Topic
	queue  watermark.Queue
	// reached is the progress at the input's position.
	reached watermark.Progress
	// adopted is the watermark at the input's position. It never goes back, and it is committed.
	adopted *Int64State
	// told holds, by writer, the watermark that its records of format version 1 have given.
	told map[int32]int64
}

func newWriters(adopted *Int64State) *writers {
	w := &writers{adopted: adopted, told: map[int32]int64{}}
	w.reached = w.queue.At(0)
	return w
}

func (w *writers) observe(topic *watermark.Topic, partition int32) {
	w.latest = topic
	w.queue.Push(topic.Ends[partition], &topic.Progress)
}

// advance takes up the progress at a position.
func (w *writers) advance(position int64) {
	w.reached = w.queue.Advance(position)
	reached := w.reached.Watermark
	for _, writer := range w.reached.Unreported {
		told, heard := w.told[writer]
		if !heard {
			told = record.NoTime
		}
		reached = min(reached, told)
	}
	switch {
	case reached <= w.adopted.value:
	case len(w.reached.Unreported) > 0:
		w.adopted.Set(reached) // The readers further on have no other way to learn it.
	default:
		w.adopted.setLazily(reached)
	}
}

// hear takes in a watermark record. The writer's input had come at least as far as the last poll
// says, so all that the record need add is what the writer holds.
func (w *writers) hear(r watermark.Record) {
	told := max(r.Watermark, min(r.Held, w.reached.Watermark))
	if before, heard := w.told[r.Writer]; !heard || told > before {
		w.told[r.Writer] = told
	}
}

func (w *writers) quietFor() int64 {
	if w.latest == nil {
		return 0
	}
	return min(w.reached.QuietFor, w.latest.Progress.QuietFor)
}
