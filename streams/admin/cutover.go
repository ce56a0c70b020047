package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/admin/appstatus"
	"github.com/millrace/millrace/internal/admin/cutover"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/streams"
)

// ErrCutoverAbandoned is wrapped by the error of a cut-over that began and was given up.
// The old application goes on writing and the shadow stays muted, so it is safe to try again.
var ErrCutoverAbandoned = cutover.ErrAbandoned

const (
	defaultCutoverWait = time.Minute
	defaultMaxSilence  = 10 * time.Second
	leastMaxSilence    = 100 * time.Millisecond
)

// CutoverOptions adjust a cut-over. The zero value is valid.
type CutoverOptions struct {
	// WriteOut lists the tables that the new application writes out whole before it takes more input.
	WriteOut []WriteOut
	// Wait is how long to wait for both applications to catch up, and for a restart, a rebalance or
	// another command to end. Both applications run freely meanwhile. It is a minute by default.
	Wait time.Duration
	// MaxSilence is how long the applications may be held before the cut-over is abandoned. It is ten seconds by default.
	MaxSilence time.Duration
	// Progress is called at each change. It must return quickly, as the applications may be held.
	Progress func(CutoverProgress)
}

// WriteOut asks for every row of a table to be sent to its outputs. See docs/operations/shadow.md.
type WriteOut struct {
	// Table is the name of the table's store.
	Table string `json:"table"`
	// Output is the one topic or sink to get the rows. If it is empty, they go to every output that the table feeds.
	Output string `json:"output,omitzero"`
	// Correct also sends a tombstone for each key that only the old application's table has.
	Correct bool `json:"correct,omitzero"`
}

// CutoverProgress says what a cut-over is doing.
type CutoverProgress struct {
	// Stage is "waiting", "catching up", "hold", "drain", "halt" or "writing out".
	// The output is silent from "hold" to the end of "halt".
	Stage string `json:"stage"`
	// WaitsFor is for people to read, and may be empty.
	WaitsFor string `json:"waitsFor,omitzero"`
	// Left counts offsets while the shadow catches up, and tasks during a write-out.
	Left int64 `json:"left,omitzero"`
}

// CutoverPlan is what a cut-over will do. Its fields are for showing: changing them has no effect.
type CutoverPlan struct {
	// From is the application to fence, and To its shadow.
	From string `json:"from"`
	To   string `json:"to"`
	// Done says that From has been fenced already. Apply then finishes what is left, and reports that cut.
	Done bool `json:"done"`
	// Inputs are the partitions that either application reads. The cut will be wherever they end when it is made.
	Inputs []CutoverInput `json:"inputs"`
	// Lag counts the offsets that the two have yet to commit.
	Lag     int64           `json:"lag"`
	Windows []CutoverWindow `json:"windows"`
	// WriteOut has an entry for each table and output.
	WriteOut []WriteOut `json:"writeOut"`

	app  *streams.App
	core *cutover.Plan
}

// CutoverInput is where the two applications are in one input partition.
type CutoverInput struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Old and New are committed offsets, or -1 for an application that does not read the topic.
	Old int64 `json:"old"`
	New int64 `json:"new"`
	End int64 `json:"end"`
}

// CutoverWindow is a step that keeps results by event time, such as a window, a suppression or a stream join.
type CutoverWindow struct {
	Store string `json:"store"`
	// Change is empty if the step is the same in both applications. Each of its final results then leaves exactly
	// once, from one or the other. Otherwise it says what differs, and docs/operations/cutover.md says what holds.
	Change string `json:"change,omitzero"`
}

// CutoverResult describes a cut-over that has been made.
type CutoverResult struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Cut has, for each input partition in order, the first offset whose results come from To.
	Cut []Offset  `json:"cut"`
	At  time.Time `json:"at"`
	// SilenceSeconds is the time from the order to hold until the one to go on.
	SilenceSeconds float64 `json:"silenceSeconds"`
}

// PlanCutover works out how a shadow takes over from the application that it shadows, and changes nothing.
// App is the shadow. Both must be running.
//
// A cut-over stops both at a set of input offsets, drains them, fences the old one for good, and unmutes the new one.
// Readers get the results of each input record once: the old logic's before the cut, and the new one's after it.
func PlanCutover(ctx context.Context, app *streams.App, options CutoverOptions) (*CutoverPlan, error) {
	if options.Wait < 0 || options.MaxSilence != 0 && options.MaxSilence < leastMaxSilence {
		return nil, fmt.Errorf("the wait is %v and the longest silence %v: give a positive wait, and allow at least %v of silence",
			options.Wait, options.MaxSilence, leastMaxSilence)
	}
	var core *cutover.Plan
	err := connect(ctx, app, func(c *cluster.Cluster, config runtime.Config) (err error) {
		core, err = cutover.NewPlan(ctx, c, options.request(config))
		return err
	})
	if err != nil {
		return nil, err
	}
	plan := &CutoverPlan{From: core.From, To: core.To, Done: core.Done, Lag: core.Lag.Offsets, app: app, core: core}
	for _, input := range core.Inputs {
		plan.Inputs = append(plan.Inputs, CutoverInput(input))
	}
	for _, window := range core.Windows {
		plan.Windows = append(plan.Windows, CutoverWindow(window))
	}
	for _, w := range core.WriteOuts {
		for _, output := range w.Outputs {
			plan.WriteOut = append(plan.WriteOut, WriteOut{Table: w.Table, Output: output, Correct: w.Correct})
		}
	}
	return plan, nil
}

func (o CutoverOptions) request(config runtime.Config) cutover.Request {
	var last cutover.Progress
	request := cutover.Request{
		App: config.Application, Wait: cmp.Or(o.Wait, defaultCutoverWait), MaxSilence: cmp.Or(o.MaxSilence, defaultMaxSilence),
		CommitInterval: config.CommitInterval, StallTimeout: stallTimeout(config),
		Progress: func(p cutover.Progress) {
			if o.Progress != nil && p != last {
				last = p
				o.Progress(CutoverProgress(p))
			}
		},
	}
	for _, w := range o.WriteOut {
		request.WriteOuts = append(request.WriteOuts, meta.WriteOut{Table: w.Table, Output: w.Output, Correct: w.Correct})
	}
	return request
}

// Apply carries out the plan, and waits for its write-outs. Until the fence, the end of ctx abandons it.
//
// After any error, or a kill at any point, it is safe to plan and apply again. The applications never
// stay held: they settle an interrupted cut-over themselves within seconds. After a success, Apply returns the same result.
func (p *CutoverPlan) Apply(ctx context.Context) (result *CutoverResult, err error) {
	if p == nil || p.core == nil {
		return nil, errors.New("the plan is empty: get one from PlanCutover, and check its error")
	}
	err = connect(ctx, p.app, func(c *cluster.Cluster, _ runtime.Config) error {
		promotion, err := p.core.Apply(ctx, c)
		if err == nil {
			result = cutoverResultOf(promotion)
		}
		return err
	})
	return result, err
}

func cutoverResultOf(v *meta.Verdict) *CutoverResult {
	result := &CutoverResult{From: v.From, To: v.To, At: time.UnixMilli(v.At).UTC(), SilenceSeconds: v.Silence().Seconds()}
	for _, topic := range slices.Sorted(maps.Keys(v.Cut)) {
		for partition, offset := range v.Cut[topic] {
			result.Cut = append(result.Cut, Offset{Topic: topic, Partition: int32(partition), Offset: offset})
		}
	}
	return result
}

// AbandonCutover gives up the cut-over to a shadow that is under way, if there is one, so that both applications
// go on as before. It fails if the old one has been fenced. A command that is still waiting to begin is not stopped.
func AbandonCutover(ctx context.Context, app *streams.App) error {
	return inspect(ctx, app, func(ctx context.Context, c *cluster.Cluster, config runtime.Config) error {
		return cutover.Abandon(ctx, c, config.ID)
	})
}

// CutoverPhase is an application's part in a cut-over.
type CutoverPhase string

// The phases. A shadow goes through the first four, and the application that it replaces through the second and the last.
const (
	// Shadowing means that the application's outputs are muted.
	Shadowing CutoverPhase = "shadowing"
	// CuttingOver means that a command is giving orders to both applications.
	CuttingOver CutoverPhase = "cutting over"
	// WritingOut means that the application has taken over, and has yet to record that its tables are written out.
	WritingOut CutoverPhase = "writing out"
	// TookOver means that the application writes the outputs.
	TookOver CutoverPhase = "took over"
	// Fenced means that the application has been stopped for good.
	Fenced CutoverPhase = "fenced"
)

// CutoverStatus describes the latest cut-over of an application, or the one that it is a shadow for.
type CutoverStatus struct {
	Phase CutoverPhase `json:"phase"`
	From  string       `json:"from"`
	To    string       `json:"to"`
	// Behind counts the input offsets that From has committed and a muted To has not. It is -1 if those cannot be read.
	Behind int64 `json:"behind"`
	// Stage is the round of a cut-over that is under way: "prepare", "hold", "drain" or "halt".
	Stage string `json:"stage,omitzero"`
	// Result is nil until the fence.
	Result *CutoverResult `json:"result,omitzero"`
}

func cutoverStatusOf(app string, o appstatus.Overview) *CutoverStatus {
	decided := func(phase CutoverPhase, v *meta.Verdict) *CutoverStatus {
		return &CutoverStatus{Phase: phase, From: v.From, To: v.To, Result: cutoverResultOf(v)}
	}
	switch control := o.Control; {
	case control.Fence != nil:
		return decided(Fenced, control.Fence)
	case control.Order != nil && control.Order.Purpose == meta.ForCutover:
		order := control.Order
		return &CutoverStatus{Phase: CuttingOver, From: order.From, To: order.To, Behind: o.Behind, Stage: string(order.Step)}
	case len(control.WriteOuts(o.Epoch)) > 0:
		return decided(WritingOut, control.Promotion)
	case control.Promotion != nil:
		return decided(TookOver, control.Promotion)
	case control.Shadow != nil:
		return &CutoverStatus{Phase: Shadowing, From: control.Shadow.Of, To: app, Behind: o.Behind}
	}
	return nil
}
