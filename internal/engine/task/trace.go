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
	// Forward is called as a step passes a record on, with the context of the current
	// work. It may replace the record's headers, and must call next.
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

// recordTracer tells a [Tracer] of one task's records. Only the goroutine that runs the task uses it.
type recordTracer struct {
	Tracer
	// ctx is the task's context, with the span of the current work if that has one.
	ctx context.Context
	// partner is what the step partnerOf has named for its next result.
	partner   Partner
	partnerOf *Step
}

// trace sends on a message, which next reads only once the tracer has seen it.
func (out *outlet) trace(message any, next func() error) error {
	traceable, ok := message.(interface{ Envelope() record.Envelope })
	if !ok {
		return next()
	}
	t := out.from.task.tracer
	hop := Hop{Envelope: traceable.Envelope(), From: out.from}
	if t.partnerOf == out.from {
		hop.Partner = new(t.partner)
		t.partnerOf = nil
	}
	outer := t.ctx
	defer func() {
		t.ctx = outer
		t.partnerOf = nil
	}()
	return t.Forward(outer, hop, func(ctx context.Context) error {
		t.ctx = ctx
		for _, to := range out.to {
			t.Received(to.step.Node, to.input, hop.Envelope)
		}
		return next()
	})
}
