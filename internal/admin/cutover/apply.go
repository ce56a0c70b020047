package cutover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/control/writeout"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// ErrAbandoned is in the error of a cut-over that has let both applications go on as before.
var ErrAbandoned = errors.New("the cut-over was abandoned")

// Apply carries out a cut-over, or finishes one that an earlier command has decided. It returns the shadow's promotion.
func (plan *Plan) Apply(ctx context.Context, c *cluster.Cluster) (*meta.Verdict, error) {
	r := &plan.request
	promotion, err := r.promote(ctx, c)
	if err != nil {
		return nil, err
	}
	if err := r.awaitWriteOuts(ctx, c, promotion); err != nil {
		return nil, fmt.Errorf("application %q has taken over, and has yet to write out its tables: "+
			"keep the topics of %q, and run the command again to wait for that: %w", promotion.To, promotion.From, err)
	}
	return promotion, nil
}

func (r *Request) promote(ctx context.Context, c *cluster.Cluster) (*meta.Verdict, error) {
	ctx, cancel := context.WithTimeout(ctx, r.Wait+r.MaxSilence+r.StallTimeout)
	var followers sync.WaitGroup
	defer followers.Wait()
	defer cancel()
	p, err := openPair(ctx, c, r.App.ID)
	if err != nil {
		return nil, err
	}
	if p.old == nil {
		return p.shadow.log.Control().Promotion, nil
	}
	followers.Go(func() { p.old.log.Run(ctx) })
	followers.Go(func() { p.shadow.log.Run(ctx) })
	var claimed *attempt
	deadline := time.Now().Add(r.Wait)
	err = r.await(ctx, deadline, func() (err error) {
		claimed, err = r.claimWhenReady(ctx, p, deadline)
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case claimed != nil:
		return claimed.run(ctx)
	}
	return p.adoptFence(ctx)
}

// claimWhenReady returns no attempt if the cut-over has been decided.
func (r *Request) claimWhenReady(ctx context.Context, p pair, deadline time.Time) (*attempt, error) {
	plan, aligned, err := r.plan(ctx, p)
	if err != nil || plan.Done {
		return nil, err
	}
	if err := r.checkCaughtUp(ctx, p, deadline); err != nil {
		return nil, err
	}
	a := &attempt{request: r, pair: p, aligned: aligned, writeOuts: plan.WriteOuts}
	if err := a.claim(ctx); err != nil {
		return nil, err
	}
	return a, nil
}

// checkCaughtUp measures the lag in time, which means the same at any rate: the work
// that one look shows must be done within a small part of the silence that is allowed.
func (r *Request) checkCaughtUp(ctx context.Context, p pair, deadline time.Time) error {
	allowed := r.allowedLag(r.Wait - time.Until(deadline))
	var earlier Look
	var earlierAt time.Time
	for {
		if err := cmp.Or(p.old.checkFree(), p.shadow.checkFree()); err != nil {
			return err
		}
		now := time.Now()
		later, err := p.look(ctx)
		if err != nil {
			return err
		}
		if earlierAt.IsZero() {
			earlier = later
			earlierAt = now
		}
		lag := lagBehind(earlier, later)
		if lag.Offsets == 0 {
			return nil
		}
		if now.Sub(earlierAt) > allowed || now.After(deadline) {
			return notYet("%s: wait longer for it to catch up, or allow a longer silence", lag.Worst)
		}
		r.Progress(Progress{Stage: "catching up", WaitsFor: lag.Worst, Left: lag.Offsets})
		if !wake.Sleep(ctx, retryInterval/2) {
			return context.Cause(ctx)
		}
	}
}

// allowedLag first holds out for a short silence. Where commits are slow there is
// none to be had, so by the middle of the wait it accepts a third of the longest.
func (r *Request) allowedLag(waited time.Duration) time.Duration {
	least, most := r.MaxSilence/10, r.MaxSilence/3
	share := min(2*waited.Seconds()/r.Wait.Seconds(), 1)
	return max(least+time.Duration(share*float64(most-least)), 3*r.CommitInterval)
}

// adoptFence finishes what a command that has written the fence may have left undone.
func (p pair) adoptFence(ctx context.Context) (*meta.Verdict, error) {
	decided, err := p.decided(ctx)
	if err != nil || decided.Outcome == meta.Promoted {
		return decided, err
	}
	if _, err := p.old.log.Decide(ctx, *decided); err != nil {
		return nil, err
	}
	return p.shadow.log.Adopt(ctx, decided)
}

// awaitWriteOuts has no deadline, as a table may be of any size. Nothing is held meanwhile but the shadow's own input.
func (r *Request) awaitWriteOuts(ctx context.Context, c *cluster.Cluster, promotion *meta.Verdict) error {
	if len(promotion.WriteOuts) == 0 {
		return nil
	}
	for {
		tasks, err := r.tasksWritingOut(ctx, c, promotion)
		if err != nil || tasks == 0 {
			return err
		}
		r.Progress(Progress{Stage: "writing out", WaitsFor: fmt.Sprintf("%d task(s) have rows left", tasks), Left: int64(tasks)})
		if !wake.Sleep(ctx, retryInterval) {
			return context.Cause(ctx)
		}
	}
}

func (r *Request) tasksWritingOut(ctx context.Context, c *cluster.Cluster, promotion *meta.Verdict) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, r.StallTimeout)
	defer cancel()
	catalog, err := provision.Survey(ctx, c, r.App)
	if err != nil {
		return 0, err
	}
	record, err := catalog.Record(ctx, c)
	if err != nil || record.Epoch != promotion.Epoch { // A reset or a restore ends a write-out.
		return 0, err
	}
	return writeout.Pending(ctx, c, catalog, promotion.WriteOuts)
}

// Abandon ends the cut-over to a shadow that is under way, if there is one.
func Abandon(ctx context.Context, c *cluster.Cluster, shadow string) error {
	p, err := openPair(ctx, c, shadow)
	if err != nil {
		return err
	}
	for _, a := range []*application{p.shadow, p.old} {
		if a == nil {
			continue
		}
		order := a.log.Control().Order
		if order == nil || order.To != shadow {
			continue
		}
		if _, err := p.shadow.log.Release(ctx, order, "another command asked for that"); err != nil {
			return err
		}
	}
	decided, err := p.decided(ctx)
	if err != nil || decided == nil {
		return err
	}
	return fmt.Errorf("it is too late to abandon the cut-over: application %q has been fenced; "+
		"to go back, run its release as a shadow of %q under a new id", decided.From, shadow)
}
