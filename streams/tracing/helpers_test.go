package tracing_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/tracing"
)

// site is an application whose spans are recorded.
type site struct {
	*apptest.Site
	b     *streams.Builder
	app   *streams.App
	spans *tracetest.SpanRecorder
	// epoch is the start of an hour, from which the records are dated.
	epoch time.Time
}

func newSite(t *testing.T, options ...streams.BuilderOption) *site {
	return &site{Site: apptest.NewSite(t, 1), b: streams.NewBuilder(options...), spans: tracetest.NewSpanRecorder(), epoch: time.Now().
		Truncate(time.Hour).Add(-time.Hour)}
}

func text(topic string) streams.Topic[string, string] {
	return streams.NewTopic(topic, serde.String(), serde.String())
}

func (s *site) run() {
	topology, err := s.b.Build()
	apptest.Must(s.T, err)
	s.app, err = streams.New(s.ID, topology, streams.Brokers(s.Brokers...), streams.StateDir(s.T.TempDir()),
		streams.MemoryBudget(32<<20), streams.CommitInterval(20*time.Millisecond))
	apptest.Must(s.T, err)
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(s.spans))
	apptest.Must(s.T, tracing.Enable(s.app, provider))
	// No record may take this span for its parent.
	ctx, _ := provider.Tracer("test").Start(context.Background(), "main")
	ctx, stop := context.WithCancel(ctx)
	done := make(chan error)
	go func() { done <- s.app.Run(ctx) }()
	s.T.Cleanup(func() {
		stop()
		apptest.Must(s.T, <-done)
	})
}

// record returns a sampled record of the trace with a number, dated so many seconds on.
func (s *site) record(topic, key string, number, seconds int) *kgo.Record {
	r := kafkatest.Record(topic, key, fmt.Sprint(number))
	r.Timestamp = s.epoch.Add(time.Duration(seconds) * time.Second)
	r.Headers = []kgo.RecordHeader{{Key: "traceparent", Value: fmt.Appendf(nil, "00-%032x-%016x-01", number, number)}}
	return r
}

func unsampled(r *kgo.Record) *kgo.Record {
	r.Headers[0].Value[54] = '0'
	return r
}

func (s *site) send(records ...*kgo.Record) { kafkatest.Produce(s.T, s.Brokers, records...) }

// output waits for a record with a value, and returns all so far.
func (s *site) output(last string) (records []*kgo.Record) {
	s.T.Helper()
	kafkatest.Eventually(s.T, "the output "+last, func() bool {
		records = kafkatest.ReadAll(s.T, s.Brokers, s.Out)
		return slices.ContainsFunc(records, func(r *kgo.Record) bool { return string(r.Value) == last })
	})
	return records
}

// ancestry returns the span that a record names, and those above it.
func (s *site) ancestry(r *kgo.Record) (spans []sdktrace.ReadOnlySpan) {
	s.T.Helper()
	named := slices.DeleteFunc(slices.Clone(r.Headers), func(h kgo.RecordHeader) bool { return h.Key != "traceparent" })
	if len(named) != 1 {
		s.T.Fatalf("the record's headers are %q; want one traceparent", r.Headers)
	}
	byID := map[string]sdktrace.ReadOnlySpan{}
	for _, span := range s.spans.Ended() {
		byID[span.SpanContext().SpanID().String()] = span
	}
	for span := byID[string(named[0].Value[36:52])]; span != nil; span = byID[span.Parent().SpanID().String()] {
		spans = append(spans, span)
	}
	return spans
}

func number(span trace.SpanContext) int {
	id := span.TraceID()
	return int(id[14])<<8 | int(id[15])
}

// traces returns the numbers of the traces from which records can be reached.
func (s *site) traces(records ...*kgo.Record) (numbers []int) {
	s.T.Helper()
	for _, r := range records {
		for _, span := range s.ancestry(r) {
			numbers = append(numbers, number(span.SpanContext()))
			for _, link := range span.Links() {
				numbers = append(numbers, number(link.SpanContext))
			}
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}

func (s *site) tracesByValue(records []*kgo.Record) map[string][]int {
	found := map[string][]int{}
	for _, r := range records {
		found[string(r.Value)] = s.traces(r)
	}
	return found
}

func concat(a, b string) string { return a + "+" + b }
