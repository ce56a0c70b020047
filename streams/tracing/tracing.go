// Package tracing makes OpenTelemetry spans for an application's records.
//
// Each input record gets a span, "process TOPIC", whose parent is the record's
// traceparent header. That span is in the context that fallible operators,
// processors and asynchronous calls get, and in the traceparent of the records that
// follow from it, so a trace carries on through repartition topics to the output.
//
// A span in which a step fails has the status Error, and the error's Go type as error.type.
//
// A result that was held for a while, or made from several records, gets a span
// named for its step. Its parent is the record that last led to it, and it links to
// the others. docs/operations/monitoring.md has the limits.
package tracing

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

const scope = "github.com/millrace/millrace/streams/tracing"

// Enable traces the application's records, with the provider's sampler and
// exporters. Call it before [streams.App.Run].
func Enable(app *streams.App, provider trace.TracerProvider) error {
	if app == nil || provider == nil {
		return errors.New("tracing needs an application and a provider: pass both")
	}
	core := (*runtime.App)(app)
	spans, group := provider.Tracer(scope), core.Config().ID
	return core.Trace(func(t topology.Task) task.Tracer {
		return &tracer{spans: spans, inHand: map[*topology.Node]any{}, attributes: []attribute.KeyValue{
			attribute.String("messaging.system", "kafka"),
			attribute.String("messaging.consumer.group.name", group),
			attribute.String("millrace.task", t.ID.String()),
		}}
	})
}

// tracer follows one task.
type tracer struct {
	spans      trace.Tracer
	attributes []attribute.KeyValue
	// current is the span of the current work. The task's context will not do, as it
	// has whatever span Run was given.
	current stamp
	memory  memory
	// inHand holds the key of the last record to reach each step that looks rows up.
	inHand map[*topology.Node]any
}

// Forward implements [task.Tracer].
func (t *tracer) Forward(ctx context.Context, hop task.Hop, next func(context.Context) error) error {
	if hop.From.Node.Source != nil {
		return t.consume(ctx, hop, next)
	}
	parent := t.current.span
	if _, stamped := headerOf(*hop.Headers, parentHeader); stamped && !t.current.isOn(*hop.Headers) {
		parent = carried(*hop.Headers)
	}
	causes := t.causes(hop)
	if len(causes) > 0 && !parent.IsSampled() {
		// Or a result's last record, by not being sampled, would end the traces of the rest.
		parent = causes[len(causes)-1]
	}
	var links []trace.Link
	for _, cause := range causes {
		if cause.SpanID() != parent.SpanID() {
			links = append(links, trace.Link{SpanContext: cause})
		}
	}
	if len(links) == 0 && parent.IsValid() && parent.SpanID() == t.current.span.SpanID() {
		*hop.Headers = t.current.on(*hop.Headers)
		return next(ctx)
	}
	return t.within(ctx, hop, parent, hop.From.Node.Label(), next, trace.WithLinks(links...))
}

func (t *tracer) consume(ctx context.Context, hop task.Hop, next func(context.Context) error) error {
	from, offset, _ := hop.From.Origin()
	return t.within(ctx, hop, carried(*hop.Headers), "process "+from.Topic, next,
		trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(
			attribute.String("messaging.operation.type", "process"),
			attribute.String("messaging.operation.name", "process"),
			attribute.String("messaging.destination.name", from.Topic),
			attribute.String("messaging.destination.partition.id", strconv.Itoa(int(from.Partition))),
			attribute.Int64("messaging.kafka.offset", offset),
		))
}

// within passes a record on inside a new span.
func (t *tracer) within(
	ctx context.Context, hop task.Hop, parent trace.SpanContext, name string, next func(context.Context) error,
	options ...trace.SpanStartOption,
) (err error) {
	ctx, span := t.spans.Start(trace.ContextWithSpanContext(ctx, parent), name, append(options, trace.WithAttributes(t.attributes...))...)
	outer, returned := t.current, false
	defer func() {
		t.current = outer
		if !returned {
			markFailed(span, &task.PanicError{})
		} else if err != nil {
			markFailed(span, err)
		}
		span.End()
	}()
	t.current = newStamp(span.SpanContext())
	*hop.Headers = t.current.on(*hop.Headers)
	err = next(ctx)
	returned = true
	return err
}

// markFailed gives a span the error's type, as a dead letter names it. The error's text
// may quote a record, so it stays in the log and the dead letter.
func markFailed(span trace.Span, err error) {
	span.SetStatus(codes.Error, "a step failed")
	span.SetAttributes(attribute.String("error.type", task.ExceptionName(err)))
}

// Received implements [task.Tracer].
func (t *tracer) Received(node *topology.Node, input int, rec record.Envelope) {
	if len(node.Reads) > 0 {
		t.inHand[node] = rec.Key
	}
	if len(node.Stores) > 0 && rec.Key != nil {
		t.memory.note(node, rec.Key, visit{span: t.current.span, input: input, time: rec.Time})
	}
}

// Resume implements [task.Tracer].
func (t *tracer) Resume(ctx context.Context, headers []serde.Header) context.Context {
	return trace.ContextWithSpanContext(ctx, carried(headers))
}

// causes returns the sampled spans of the records that a result was made from.
func (t *tracer) causes(hop task.Hop) (spans []trace.SpanContext) {
	node := hop.From.Node
	if hop.Key == nil || t.memory.empty() || len(node.Stores)+len(node.Reads) == 0 {
		return nil
	}
	for _, store := range node.Reads {
		spans = append(spans, t.writerOf(store, hop)...)
	}
	switch {
	case hop.Partner != nil:
		spans = append(spans, t.partners(hop)...)
	case hop.Update && len(node.Stores) > 0:
		spans = append(spans, t.contributors(hop)...)
	}
	var distinct []trace.SpanContext
	for _, span := range spans[max(0, len(spans)-maxLinks):] {
		if !slices.ContainsFunc(distinct, span.Equal) {
			distinct = append(distinct, span)
		}
	}
	return distinct
}
