package worker

import (
	"context"
	"errors"
	"slices"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/redrive"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/engine/taskstats"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// Redrives reads the dead letters that a command has asked to have processed again.
type Redrives interface {
	// Current returns the redrive that is under way, or nil.
	Current(*meta.Control) *meta.RedriveRequest
	// Follow is [redrive.Follow].
	Follow(context.Context, *meta.RedriveRequest, meta.RedriveInput, redrive.Position, func(redrive.Delivery) error) error
}

// redriver has dead letters ready for a task's inputs. It belongs to the worker's goroutine, and starts
// one more for each input, which shares only its queue. Its positions are committed with the task's offsets.
type redriver struct {
	pool   *shared
	spec   topology.Task
	ctx    context.Context
	notify func()
	// control is the last that was looked at, and request the one being fed.
	control *meta.Control
	request *meta.RedriveRequest
	stop    context.CancelFunc
	// queues and positions have an entry for each input. A queue is nil if the request has nothing for it.
	queues    []*redriveQueue
	positions []redrive.Position
	// moved says that a position has changed since the last seal.
	moved bool
}

// redriveQueue is one input's part of a request.
type redriveQueue struct {
	input      meta.RedriveInput
	deliveries chan redrive.Delivery
}

// queuedLetters bounds those that are read ahead for one input.
const queuedLetters = 16

// newRedriver returns a redriver that reads until ctx ends, from the positions in a task's committed offsets.
func newRedriver(ctx context.Context, pool *shared, spec topology.Task, offsets []task.Offset, notify func()) *redriver {
	r := &redriver{pool: pool, spec: spec, ctx: ctx, notify: notify, stop: func() {}, queues: make([]*redriveQueue, len(offsets))}
	for _, offset := range offsets {
		r.positions = append(r.positions, redrive.ReadPosition(offset.Metadata))
	}
	return r
}

// follow starts and stops reading dead letters as the meta topic changes.
func (r *redriver) follow(control *meta.Control) {
	if control == r.control {
		return
	}
	r.control = control
	request := r.pool.Redrives.Current(control)
	if request == r.request {
		return
	}
	r.stop()
	ctx, stop := context.WithCancel(r.ctx)
	r.stop = stop
	r.request = request
	clear(r.queues)
	if request == nil {
		return
	}
	for i, input := range r.spec.Inputs {
		at := slices.IndexFunc(request.Inputs, func(in meta.RedriveInput) bool {
			return in.Topic == input.Topic && in.Partition == input.Partition
		})
		position := r.positions[i]
		if at < 0 || position.At >= request.Inputs[at].End {
			continue
		}
		if err := position.Check(input.TopicPartition, control, request.Signature); err != nil {
			r.pool.Logger.Error("an input is left out of a redrive", zap.Error(err))
			continue
		}
		queue := &redriveQueue{input: request.Inputs[at], deliveries: make(chan redrive.Delivery, queuedLetters)}
		r.queues[i] = queue
		r.pool.goroutines.Go(func() { r.read(ctx, request, queue, position) })
	}
}

// read fills a queue. Nothing that goes wrong here is a reason to stop the input.
func (r *redriver) read(ctx context.Context, request *meta.RedriveRequest, queue *redriveQueue, position redrive.Position) {
	deliver := func(d redrive.Delivery) error {
		select {
		case queue.deliveries <- d:
			position = d.Position
			r.notify()
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	var backoff cluster.Backoff
	for {
		err := r.pool.Redrives.Follow(ctx, request, queue.input, position, deliver)
		if err == nil {
			return
		}
		if cluster.PermanentErrorHint(err) != "" {
			err = errors.Join(err, errors.New("a redrive also needs Read on the dead-letter topics"))
		}
		if err := backoff.Wait(ctx, r.pool.Logger, "redrive dead letters", err); err != nil {
			return
		}
	}
}

// waiting reports whether an input has a delivery to take.
func (r *redriver) waiting(index int) bool {
	queue := r.queues[index]
	return queue != nil && len(queue.deliveries) > 0
}

// take returns an input's next dead letter, which is nil if only the position moves, and
// the function to call once the task has processed it.
func (r *redriver) take(index int) (letter *record.Raw, processed func()) {
	queue := r.queues[index]
	d := <-queue.deliveries
	return d.Record, func() {
		r.positions[index] = d.Position
		r.moved = true
		lost := queue.input.Letters - d.Position.Fed
		if d.Position.At >= queue.input.End && lost > 0 {
			step := r.spec.Inputs[index].Sources[0].Label()
			r.pool.Stats.Add(taskstats.Drop{Step: step, Reason: "dead letter deleted before it was redriven", Count: lost})
		}
	}
}

// seal adds the positions to the offsets that a task has just sealed.
func (r *redriver) seal(offsets []task.Offset) {
	for i, position := range r.positions {
		offsets[i].Metadata = position.AddTo(offsets[i].Metadata)
	}
	r.moved = false
}
