package cutover

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/control/writeout"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// Request asks for a cut-over to a shadow.
type Request struct {
	// App is the shadow.
	App       provision.Application
	WriteOuts []meta.WriteOut
	// Wait bounds the wait for the applications to be ready, and MaxSilence the time for which they are held.
	Wait, MaxSilence time.Duration
	// CommitInterval is the applications'. They cannot be seen to catch up any faster.
	CommitInterval time.Duration
	// StallTimeout bounds a piece of work that no other setting does.
	StallTimeout time.Duration
	// Progress is called from one goroutine at a time, and must not be nil.
	Progress func(Progress)
}

// Progress says what a cut-over is doing.
type Progress struct {
	Stage, WaitsFor string
	// Left counts offsets while the shadow catches up, and tasks during a write-out.
	Left int64
}

// Plan is what a cut-over will do. It never changes.
type Plan struct {
	From, To string
	// Done says that the old application is already fenced. The other fields then have only the write-outs.
	Done      bool
	Inputs    []Input
	Lag       Lag
	Windows   []Window
	WriteOuts []meta.WriteOut

	request Request
}

// NewPlan works out a cut-over, and changes nothing.
func NewPlan(ctx context.Context, c *cluster.Cluster, request Request) (*Plan, error) {
	ctx, cancel := context.WithTimeout(ctx, request.Wait+request.StallTimeout)
	defer cancel()
	p, err := openPair(ctx, c, request.App.ID)
	if err != nil {
		return nil, err
	}
	var plan *Plan
	err = request.await(ctx, time.Now().Add(request.Wait), func() (err error) {
		plan, _, err = request.plan(ctx, p)
		return err
	})
	return plan, err
}

// plan surveys both applications, unless the cut-over is done.
func (r *Request) plan(ctx context.Context, p pair) (plan *Plan, aligned alignment, err error) {
	decided, err := p.decided(ctx)
	if err != nil {
		return nil, aligned, err
	}
	if decided != nil {
		return &Plan{From: decided.From, To: decided.To, Done: true, WriteOuts: decided.WriteOuts, request: *r}, aligned, nil
	}
	if err := p.both(ctx, func(ctx context.Context, a *application) error { return a.survey(ctx) }); err != nil {
		// The old application stops as soon as another command has fenced it.
		if decided, _ := p.decided(ctx); decided != nil {
			return r.plan(ctx, p)
		}
		return nil, aligned, err
	}
	catalog, err := provision.Survey(ctx, p.shadow.cluster, r.App)
	if err != nil {
		return nil, aligned, err
	}
	if err := checkSameBuild(catalog, p.shadow); err != nil {
		return nil, aligned, err
	}
	look, err := p.look(ctx)
	if err != nil {
		return nil, aligned, err
	}
	if err := r.checkNoneMissing(p, look); err != nil {
		return nil, aligned, err
	}
	aligned = newAlignment(catalog.Layout, p)
	plan = &Plan{From: p.old.id, To: p.shadow.id, Inputs: inputsOf(look), Lag: lagBehind(look, look), Windows: aligned.windows, request: *r}
	plan.WriteOuts, err = writeout.Plan(ctx, p.shadow.cluster, catalog, p.old.id, r.WriteOuts)
	return plan, aligned, err
}

// checkSameBuild refuses a command whose topology is not the one that the shadow runs, as its clocks would be the wrong ones.
func checkSameBuild(catalog *provision.Catalog, shadow *application) error {
	own := shape{
		inputs: map[string]int32{}, lifetimes: catalog.Layout.WindowLifetimes(),
		holding: catalog.Layout.HoldingStores(), feedback: catalog.Layout.FeedbackTopics(),
	}
	for _, sub := range catalog.Layout.Subtopologies {
		if sub.Global {
			continue
		}
		for _, topic := range catalog.Layout.Topics(sub) {
			own.inputs[topic] = catalog.Layout.Partitions(topic)
		}
	}
	if own.equal(shadow.shape) {
		return nil
	}
	return fmt.Errorf("the instances of application %q have other topics or windows than this command: run it with their binary", shadow.id)
}

// retryInterval paces the waits during which the applications run freely.
const retryInterval = 100 * time.Millisecond

// await repeats try for as long as it gives a [notYetError], up to a deadline.
func (r *Request) await(ctx context.Context, deadline time.Time, try func() error) error {
	for {
		err := try()
		if !isNotYet(err) {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the applications were not ready for a cut-over in %v, and nothing has changed: %w", r.Wait, err)
		}
		r.Progress(Progress{Stage: "waiting", WaitsFor: err.Error()})
		if !wake.Sleep(ctx, retryInterval) {
			return errors.Join(context.Cause(ctx), err)
		}
	}
}
