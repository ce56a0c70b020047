package cutover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/control/lease"
	"github.com/millrace/millrace/internal/control/meta"
)

const (
	// longestLease is the most for which a command that has died keeps the applications held.
	longestLease = 5 * time.Second
	// lookInterval is short, as the output is silent.
	lookInterval = 10 * time.Millisecond
)

// attempt is one operation on both applications, from its claim to its verdict. One goroutine owns it.
type attempt struct {
	request   *Request
	pair      pair
	aligned   alignment
	writeOuts []meta.WriteOut

	operations map[*application]*lease.Operation
}

func (a *attempt) lease() time.Duration { return min(a.request.MaxSilence, longestLease) }

// claim begins the operation in both applications. Every command begins with the old one, so one of two wins both.
func (a *attempt) claim(ctx context.Context) error {
	order := meta.Order{
		Purpose: meta.ForCutover, Step: meta.Prepare, From: a.pair.old.id, To: a.pair.shadow.id,
		LeaseMillis: a.lease().Milliseconds(),
	}
	old, err := lease.Begin(ctx, a.pair.old.log, order)
	if err != nil {
		return waitIfTaken(err)
	}
	shadow, err := lease.Begin(ctx, a.pair.shadow.log, old.Order())
	if err != nil {
		old.Close()
		_, _ = old.Release(ctx, "the shadow could not be claimed") // If this fails, the lease runs out, and it has held nothing.
		return waitIfTaken(err)
	}
	a.operations = map[*application]*lease.Operation{a.pair.old: old, a.pair.shadow: shadow}
	return nil
}

// waitIfTaken has the caller look again if another command has come first.
func waitIfTaken(err error) error {
	if _, busy := errors.AsType[*lease.BusyError](err); busy || errors.Is(err, meta.ErrFenced) {
		return notYet("%v", err)
	}
	return err
}

// run ends with a verdict in both meta topics, if Kafka can be reached.
func (a *attempt) run(ctx context.Context) (*meta.Verdict, error) {
	protocol := NewProtocol(a.operations[a.pair.old].Order(), a.aligned.clocks)
	protocol.ToEnd = a.pair.droppedFeedback()
	verdict, cause := a.cutOver(ctx, protocol)
	for _, operation := range a.operations {
		operation.Close()
	}
	if cause != nil {
		// This goes ahead even once the context has ended. It is no use after the lease, as the instances then do the same.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), a.lease())
		defer cancel()
		var err error
		// A fence whose outcome was unknown may turn out to have come first.
		verdict, err = a.operations[a.pair.shadow].Release(ctx, cause.Error())
		if err != nil {
			return nil, fmt.Errorf("the cut-over was interrupted, and the instances will settle it when its lease runs out: "+
				"run the command again: %w", errors.Join(cause, err))
		}
	}
	if verdict.Outcome == meta.Promoted {
		return verdict, nil
	}
	if cause == nil || cause.Error() != verdict.Reason {
		cause = errors.New(verdict.Reason)
	}
	return nil, fmt.Errorf("%w, because %w: application %q goes on writing, and %q stays muted, so it is safe to try again",
		ErrAbandoned, cause, a.pair.old.id, a.pair.shadow.id)
}

// cutOver returns the verdict that counts, as the shadow has it.
func (a *attempt) cutOver(parent context.Context, protocol *Protocol) (*meta.Verdict, error) {
	ctx, cancel := context.WithTimeout(parent, a.request.MaxSilence)
	defer cancel()
	heldAt := time.Now()
	if err := a.halt(ctx, protocol); err != nil {
		if ctx.Err() != nil && parent.Err() == nil {
			err = fmt.Errorf("its %s round had not ended after %v of silence (%s)",
				protocol.Order.Step, a.request.MaxSilence, cmp.Or(protocol.WaitsFor, err.Error()))
		}
		return nil, err
	}
	order := protocol.Order
	decided, err := a.pair.old.log.Decide(ctx, meta.Verdict{
		ID: order.ID, Purpose: order.Purpose, Outcome: meta.Fenced, From: order.From, To: order.To, Cut: order.Bound,
		WriteOuts: a.writeOuts, Epoch: a.pair.shadow.record.Epoch, HeldAt: heldAt.UnixMilli(), At: time.Now().UnixMilli(),
	})
	if err != nil {
		return nil, err
	}
	return a.pair.shadow.log.Adopt(ctx, decided)
}

// halt gives orders until both applications are halted at the cut.
func (a *attempt) halt(ctx context.Context, protocol *Protocol) error {
	var look Look
	for {
		action := protocol.Step(look)
		a.request.Progress(Progress{Stage: string(protocol.Order.Step), WaitsFor: protocol.WaitsFor})
		var err error
		switch action {
		case GiveOrder:
			err = a.give(ctx, protocol.Order)
		case Fence:
			err = a.checkAtCut(ctx, look)
			if !isNotYet(err) {
				return err
			}
			protocol.WaitsFor = err.Error()
			err = nil
		case Wait:
		}
		err = cmp.Or(err, a.checkOpen(protocol.Order.ID))
		if !wake.Sleep(ctx, lookInterval) {
			return cmp.Or(err, context.Cause(ctx))
		}
		if err != nil {
			return err
		}
		look, err = a.pair.look(ctx)
		if err != nil {
			return err
		}
	}
}

// checkAtCut repeats the plan's checks on the halted applications, which have run on since the plan was made.
func (a *attempt) checkAtCut(ctx context.Context, look Look) error {
	if err := a.pair.both(ctx, func(ctx context.Context, app *application) error { return app.checkUnchanged(ctx) }); err != nil {
		return err
	}
	old := a.pair.old
	if _, err := old.log.Sync(ctx); err != nil {
		return err
	}
	if old.redriving() {
		return fmt.Errorf("application %q has begun to redrive dead letters, and must finish or cancel that first", old.id)
	}
	return a.request.checkNoneMissing(a.pair, look)
}

func (a *attempt) give(ctx context.Context, order meta.Order) error {
	return a.pair.both(ctx, func(ctx context.Context, app *application) error {
		return a.operations[app].Next(ctx, order.Step, order.Bound, order.Clocks)
	})
}

// checkOpen fails once someone else has written a verdict.
func (a *attempt) checkOpen(id string) error {
	if verdict := a.pair.old.log.Control().VerdictOn(id); verdict != nil {
		return errors.New(verdict.Reason)
	}
	return nil
}
