package runtime

import (
	"context"
	"errors"

	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/engine/orders"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// orderPoster passes the meta topic's orders on to the tasks. Its calls never overlap.
type orderPoster struct {
	board *orders.Board
	// fail stops the instance.
	fail func(error)
	last orders.Order
}

func (p *orderPoster) post(control *meta.Control) {
	order := &orders.Order{}
	switch {
	case control.Fence != nil && p.last.Mode == orders.Hold:
		*order = p.last // The tasks have answered it, and so commit nothing more.
	case control.Fence != nil:
		// The instance has missed the halt, so the group has given its tasks to others and will refuse its commits.
		order = &orders.Order{ID: control.Fence.ID, Mode: orders.Hold}
	case control.Order != nil:
		order = control.Order.ForTasks()
	}
	order.Muted = control.Muted()
	if order.ID != p.last.ID || order.Round != p.last.Round || order.Muted != p.last.Muted {
		p.last = *order
		p.board.Post(order)
	}
	if err := control.CheckNotFenced(); err != nil {
		p.fail(err)
	}
}

// refreshOrders keeps a task that has moved from going by an older order than its last owner did.
func (r *resources) refreshOrders(ctx context.Context) error {
	var backoff cluster.Backoff
	for {
		_, err := r.control.Sync(ctx)
		if err == nil {
			return nil
		}
		if err := backoff.Wait(ctx, r.cluster.Logger, "read the latest orders before a task starts", err); err != nil {
			return err
		}
	}
}

// CutoverStatus is an instance's view of a cut-over. Package streams describes its fields.
type CutoverStatus struct {
	Stage          string
	FencedBy       string
	SilenceSeconds float64
}

func cutoverStatus(control *meta.Control, failure error) (status CutoverStatus) {
	if fenced, is := errors.AsType[*meta.FencedError](failure); is { // A start that is refused keeps no reading.
		status.FencedBy = fenced.To
	}
	if control == nil {
		return status
	}
	if order := control.Order; order != nil && order.Purpose == meta.ForCutover {
		status.Stage = string(order.Step)
	}
	if control.Fence != nil {
		status.FencedBy = control.Fence.To
	}
	if control.Promotion != nil {
		status.SilenceSeconds = control.Promotion.Silence().Seconds()
	}
	return status
}
