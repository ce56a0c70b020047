package task

import (
	"context"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// Tracing returns the tracer of a task that is starting.
type Tracing func(topology.Task) Tracer

// Tracer follows the records of one task from step to step.
type Tracer interface {
	// Forward is called as a step passes a record on, with the context of the work
	// in hand. It may replace the record's headers, and must call next.
	Forward(ctx context.Context, hop Hop, next func(context.Context) error) error
	// Received is told of each step that the record is about to reach.
	Received(node *topology.Node, input int, rec record.Envelope)
	// Resume returns ctx with the span that a record's headers name.
	Resume(ctx context.Context, headers []serde.Header) context.Context
}

// Hop is a record as it leaves a step.
type Hop struct {
	record.Envelope
	From *Step
	// Partner is the stored record that a join's result was made from, if any.
	Partner *Partner
}

// Partner places a record of a join's input, under the key of the result.
type Partner struct {
	Input int
	Time  int64
}

type traces struct {
	tracer Tracer
	// workCtx is the task's context, with the span of the work in hand if it has one.
	workCtx context.Context
	// partner is what the step partnerOf has named for its next result.
	partner   Partner
	partnerOf *Step
}

func (t *Task) openTraces() {
	// Every instance reads a global table, from its start, so its spans would be noise.
	t.workCtx = t.ctx
	if t.config.Tracing != nil && !t.config.Spec.Subtopology.Global {
		t.tracer = t.config.Tracing(t.config.Spec)
	}
}

// Matched says which stored record the step's next result is made from.
func (s *Step) Matched(partner Partner) {
	if t := s.task; t.tracer != nil {
		t.partner = partner
		t.partnerOf = s
	}
}

// ContextOf returns the context for work on a record that the step has been holding.
func (s *Step) ContextOf(headers []serde.Header) context.Context {
	if s.task.tracer == nil {
		return s.task.ctx
	}
	return s.task.tracer.Resume(s.task.ctx, headers)
}

// trace sends on a message, which next reads only once the tracer has seen it.
func (out *outlet) trace(message any, next func() error) error {
	rec, ok := message.(interface{ Envelope() record.Envelope })
	if !ok {
		return next()
	}
	t := out.from.task
	hop := Hop{Envelope: rec.Envelope(), From: out.from}
	if t.partnerOf == out.from {
		hop.Partner = new(t.partner)
		t.partnerOf = nil
	}
	outer := t.workCtx
	defer func() {
		t.workCtx = outer
		t.partnerOf = nil
	}()
	return t.tracer.Forward(outer, hop, func(ctx context.Context) error {
		t.workCtx = ctx
		for _, to := range out.to {
			t.tracer.Received(to.step.Node, to.input, hop.Envelope)
		}
		return next()
	})
}
