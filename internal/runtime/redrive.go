package runtime

import (
	"context"
	"errors"
	"slices"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/redrive"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

func (in *instance) signature() string {
	return redrive.Signature(in.config.ID, in.catalog.Topics[topology.MetaTopic(in.config.ID)].ID, in.catalog.Epoch)
}

// openOrder returns the redrive that is under way, or nil.
func (in *instance) openOrder(board *meta.Control) *meta.RedriveRequest {
	if board.Redrive == nil || board.RedriveClosed || board.Redrive.Signature != in.signature() {
		return nil
	}
	return board.Redrive
}

// closeOrder ends a redrive that is done, so that offsets which lose their
// metadata later cannot start it again.
func (in *instance) closeOrder(ctx context.Context, board *meta.Control) error {
	order := in.openOrder(board)
	if order == nil {
		return nil
	}
	progress, err := redrive.Measure(ctx, in.cluster, in.config.ID, order)
	if err != nil || !progress.Done {
		return err
	}
	in.logger.Info("a redrive has ended", zap.Int64("letters", progress.Letters), zap.Int64("fed", progress.Fed))
	return redrive.Close(ctx, in.cluster, in.config.ID, order.ID)
}

// redriver slips dead letters into a run's inputs, between their batches.
type redriver struct {
	in     *instance
	ctx    context.Context
	notify func()
	// board is the last that was looked at, and order the one being fed.
	board *meta.Control
	order *meta.RedriveRequest
	stop  context.CancelFunc
	// marks has an entry for each input. moved says that one has changed since the last seal.
	marks []redrive.Position
	moved bool
}

// letterbox is an input's share of an order.
type letterbox struct {
	share      meta.RedriveInput
	deliveries chan redrive.Delivery
}

// waitingLetters bounds those that are read ahead for one input.
const waitingLetters = 16

// takeRedrives lets the feeder feed dead letters until ctx ends.
func (f *feeder) takeRedrives(ctx context.Context, in *instance, offsets []task.Offset, notify func()) {
	f.redriver = &redriver{in: in, ctx: ctx, notify: notify, stop: func() {}}
	for _, offset := range offsets {
		f.redriver.marks = append(f.redriver.marks, redrive.ReadPosition(offset.Metadata))
	}
}

// followOrders starts and stops reading letters as the board changes.
func (f *feeder) followOrders() {
	r := f.redriver
	r.board = f.pace.board.Load()
	order := r.in.openOrder(r.board)
	if order == r.order {
		return
	}
	r.stop()
	var ctx context.Context
	ctx, r.stop = context.WithCancel(r.ctx)
	r.order = order
	for i, input := range f.inputs {
		input.letters = nil
		if order == nil {
			continue
		}
		at := slices.IndexFunc(order.Inputs, func(s meta.RedriveInput) bool {
			return s.Topic == input.cursor.Topic && s.Partition == input.cursor.Partition
		})
		mark := r.marks[i]
		if at < 0 || mark.At >= order.Inputs[at].End {
			continue
		}
		if err := mark.Check(input.cursor.TopicPartition, r.board, order.Signature); err != nil {
			r.in.logger.Error("an input is left out of a redrive", zap.Error(err))
			continue
		}
		box := &letterbox{share: order.Inputs[at], deliveries: make(chan redrive.Delivery, waitingLetters)}
		input.letters = box
		r.in.background.Go(func() { r.read(ctx, order, box, mark) })
	}
}

// read fills a letterbox. Nothing that goes wrong here is a reason to stop the input.
func (r *redriver) read(ctx context.Context, order *meta.RedriveRequest, box *letterbox, mark redrive.Position) {
	for backoff := new(cluster.Backoff); ; {
		err := redrive.Follow(ctx, r.in.cluster, r.in.fetcher, order, box.share, mark, func(d redrive.Delivery) error {
			select {
			case box.deliveries <- d:
				mark = d.Position
				r.notify()
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
		if cluster.PermanentErrorHint(err) != "" {
			err = errors.Join(err, errors.New("a redrive also needs Read on the dead-letter topics"))
		}
		if err == nil || backoff.Wait(ctx, r.in.logger, "redrive dead letters", err) != nil {
			return
		}
	}
}

// feedLetter takes the next delivery for an input that is empty, and reports whether there was one.
func (f *feeder) feedLetter(index int) bool {
	r, input := f.redriver, f.inputs[index]
	box := input.letters
	if len(box.deliveries) == 0 {
		return false
	}
	d := <-box.deliveries
	done := func() {
		input.busy = false
		r.marks[index] = d.Position
		r.moved = true
		if lost := box.share.Letters - d.Position.Fed; d.Position.At >= box.share.End && lost > 0 {
			r.in.app.stats.Add(task.Drop{
				Step:   f.task.Spec().Inputs[index].Sources[0].Label(),
				Reason: "dead letter deleted before it was redriven",
				Count:  lost,
			})
		}
	}
	if d.Record == nil {
		done()
		return true
	}
	// A batch of one, so that the input's position never rests at the letter's old offset.
	input.busy = true
	f.task.Enqueue(index, task.Batch{Records: []record.Raw{*d.Record}, Next: input.reader.Position(), Done: done})
	return true
}

// seal adds the marks to the offsets that a task has just sealed.
func (r *redriver) seal(offsets []task.Offset) {
	for i, mark := range r.marks {
		offsets[i].Metadata = mark.AddTo(offsets[i].Metadata)
	}
	r.moved = false
}
