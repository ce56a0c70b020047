package tracing

import (
	"bytes"
	"context"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/millrace/millrace/serde"
)

// The headers of W3C Trace Context.
const (
	parentHeader = "traceparent"
	stateHeader  = "tracestate"
)

// carrier is a record's headers as a [propagation.TextMapCarrier].
type carrier []serde.Header

func (c *carrier) Get(key string) string {
	value, _ := headerOf(*c, key)
	return string(value)
}

func (c *carrier) Set(key, value string) {
	*c = append(*c, serde.Header{Key: key, Value: []byte(value)})
}

func (c *carrier) Keys() []string { return []string{parentHeader, stateHeader} }

// headerOf returns the last header of a name, as Kafka's Java client does.
func headerOf(headers []serde.Header, key string) (value []byte, found bool) {
	for _, h := range headers {
		if h.Key == key {
			value = h.Value
			found = true
		}
	}
	return value, found
}

// carried returns the span that headers name. It is invalid if they are malformed.
func carried(headers []serde.Header) trace.SpanContext {
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), new(carrier(headers))))
}

// stamp is a span, with the headers that name it.
type stamp struct {
	span    trace.SpanContext
	headers carrier
	parent  []byte
}

func newStamp(span trace.SpanContext) stamp {
	s := stamp{span: span}
	propagation.TraceContext{}.Inject(trace.ContextWithSpanContext(context.Background(), span), &s.headers)
	s.parent, _ = headerOf(s.headers, parentHeader)
	return s
}

func (s stamp) isOn(headers []serde.Header) bool {
	parent, found := headerOf(headers, parentHeader)
	return found && bytes.Equal(parent, s.parent)
}

// on returns headers that name the span. It leaves the given ones as they are.
func (s stamp) on(headers []serde.Header) []serde.Header {
	if !s.span.IsValid() || s.isOn(headers) {
		return headers
	}
	stamped := make([]serde.Header, 0, len(headers)+len(s.headers))
	for _, h := range headers {
		if h.Key != parentHeader && h.Key != stateHeader {
			stamped = append(stamped, h)
		}
	}
	return append(stamped, s.headers...)
}
