package tracing_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/tracing"
)

func TestTraceCrossesARepartitionAndReachesEveryKindOfFunction(t *testing.T) {
	s := newSite(t)
	note := func(ctx context.Context, _, value string) (string, error) {
		return value + " " + trace.SpanContextFromContext(ctx).SpanID().String(), nil
	}
	s.b.Stream(text(s.In)).TryMapValues(note).Repartition("moved").
		ProcessValues("processor", func(p *streams.ProcessorContext[string, string]) (streams.Processor[string, string], error) {
			return func(ctx context.Context, r streams.Record[string, string]) error {
				value, _ := note(ctx, r.Key, r.Value)
				return p.Forward(streams.Record[string, string]{Key: r.Key, Value: value}) // With no headers.
			}, nil
		}).
		MapValuesAsync("call", note).To(text(s.Out))
	s.run()
	s.send(s.record(s.In, "k", 7, 0))
	var out []*kgo.Record
	kafkatest.Eventually(t, "the output", func() bool { out = kafkatest.ReadAll(t, s.Brokers, s.Out); return len(out) > 0 })

	var names, ids []string
	spans := s.ancestry(out[0])
	for _, span := range spans {
		names, ids = append(names, span.Name()), append(ids, span.SpanContext().SpanID().String())
	}
	apptest.Equal(t, names, []string{"map-values-async call", "process " + s.ID + "-moved-repartition", "process " + s.In})
	apptest.Equal(t, strings.Fields(string(out[0].Value)), []string{"7", ids[2], ids[1], ids[1]})
	apptest.Equal(t, spans[2].Parent().SpanID().String(), fmt.Sprintf("%016x", 7))
	apptest.Equal(t, spans[2].SpanKind(), trace.SpanKindConsumer)
	apptest.Equal(t, s.traces(out...), []int{7})
	apptest.WantError(t, tracing.Enable(s.app, noop.NewTracerProvider()), "before Run")
}

func TestRecordWithNoUsableParentStartsATraceAndAFailureMarksItsSpan(t *testing.T) {
	s := newSite(t, streams.OnProcessError(streams.Skip()))
	s.b.Stream(text(s.In)).MapValues(func(value string) string {
		if value == "1" {
			panic("bad record")
		}
		return value
	}).To(text(s.Out))
	s.run()
	malformed := s.record(s.In, "k", 2, 0)
	malformed.Headers = []kgo.RecordHeader{{Key: "traceparent", Value: []byte("\xff<b>")}, {Key: "own", Value: []byte("kept")}}
	s.send(s.record(s.In, "k", 1, 0), malformed, kafkatest.Record(s.In, "k", "bare"))
	out := s.output("bare")
	for _, r := range out {
		spans := s.ancestry(r)
		apptest.Equal(t, len(spans), 1)
		apptest.Equal(t, spans[0].Parent().IsValid(), false)
		apptest.Equal(t, spans[0].Status().Code, codes.Unset)
	}
	apptest.Equal(t, out[0].Headers[0], malformed.Headers[1])
	failed := s.spans.Ended()[0]
	apptest.Equal(t, number(failed.SpanContext()), 1)
	apptest.Equal(t, failed.Status().Code, codes.Error)
}

func TestAFailedSpanHasTheErrorsTypeAsItsDeadLetterDoes(t *testing.T) {
	const exception = "__streams.errors.exception"
	s := newSite(t)
	dead := s.ID + ".dead"
	kafkatest.CreateTopic(t, s.Brokers, dead, 1)
	s.b = streams.NewBuilder(streams.OnProcessError(streams.DeadLetter(dead)))
	s.b.Stream(text(s.In)).TryMapValues(func(_ context.Context, _, value string) (string, error) {
		switch value {
		case "1":
			panic("a secret")
		case "2":
			return "", fmt.Errorf("look it up: %w", &net.DNSError{Name: "a secret"})
		}
		return value, nil
	}).To(text(s.Out))
	s.run()
	s.send(s.record(s.In, "k", 1, 0), s.record(s.In, "k", 2, 0), s.record(s.In, "k", 3, 0))
	s.output("3")

	inSpans := map[int]string{}
	for _, span := range s.spans.Ended() {
		for _, attribute := range span.Attributes() {
			if attribute.Key == "error.type" {
				inSpans[number(span.SpanContext())] = attribute.Value.AsString()
			}
		}
		if all := fmt.Sprint(span.Attributes(), span.Status(), span.Events()); strings.Contains(all, "secret") {
			t.Errorf("a span has the error's text: %s", all)
		}
	}
	apptest.Equal(t, inSpans, map[int]string{1: "*task.PanicError", 2: "*net.DNSError"})
	var inLetters []string
	for _, letter := range kafkatest.ReadAll(t, s.Brokers, dead) {
		header := slices.IndexFunc(letter.Headers, func(h kgo.RecordHeader) bool { return h.Key == exception })
		inLetters = append(inLetters, string(letter.Headers[header].Value))
	}
	apptest.Equal(t, inLetters, []string{inSpans[1], inSpans[2]})
}

func TestCoalescedUpdateLinksToItsRecordsThoughTheLastIsNotSampled(t *testing.T) {
	s := newSite(t)
	s.b.Stream(text(s.In)).GroupByKey().Reduce("all", concat).ToStream().To(text(s.Out))
	s.send(s.record(s.In, "a", 1, 0), s.record(s.In, "b", 2, 0), s.record(s.In, "a", 3, 0), unsampled(s.record(s.In, "a", 4, 0)))
	s.run()
	first := s.output("1+3+4")
	apptest.Equal(t, s.traces(slices.DeleteFunc(slices.Clone(first), func(r *kgo.Record) bool { return string(r.Key) != "a" })...),
		[]int{1, 3})
	s.send(s.record(s.In, "a", 5, 0))
	apptest.Equal(t, s.traces(s.output("1+3+4+5")[len(first):]...), []int{5})
}

func TestLinksAreBounded(t *testing.T) {
	s := newSite(t)
	s.b.Stream(text(s.In)).GroupByKey().Reduce("last", func(_, value string) string { return value }).ToStream().To(text(s.Out))
	var records []*kgo.Record
	for i := range 1000 {
		records = append(records, s.record(s.In, "hot", i+1, 0))
	}
	s.send(records...)
	s.run()
	most := 0
	for _, r := range s.output("1000") {
		most = max(most, len(s.traces(r)))
	}
	apptest.Equal(t, most, 16)
}

func TestFinalResultLinksToTheRecordsOfItsWindow(t *testing.T) {
	s := newSite(t)
	s.b.Stream(text(s.In)).GroupByKey().WindowedBy(streams.TumblingWindows(time.Minute).WithGrace(30*time.Second)).
		Reduce("minutes", concat, streams.FinalResults()).
		Map(func(w streams.Windowed[string], value string) (string, string) { return w.Key, value }).To(text(s.Out))
	s.run()
	s.send(s.record(s.In, "a", 1, 0), s.record(s.In, "a", 2, 59), s.record(s.In, "a", 3, 60), unsampled(s.record(s.In, "b", 4, 100)))
	apptest.Equal(t, s.tracesByValue(s.output("1+2")), map[string][]int{"1+2": {1, 2}})
}

func TestJoinOfStreamsLinksToThePartnerOfEachResult(t *testing.T) {
	s := newSite(t)
	right := s.Topic("right", 1)
	s.b.Stream(text(s.In)).Join("pairs", s.b.Stream(text(right)), streams.JoinWithin(time.Minute), concat).To(text(s.Out))
	s.send(s.record(s.In, "a", 1, 0), s.record(s.In, "a", 2, 100), s.record(s.In, "a", 3, 110),
		s.record(right, "a", 4, 120), s.record(s.In, "a", 5, 130))
	s.run()
	apptest.Equal(t, s.tracesByValue(s.output("5+4")), map[string][]int{"2+4": {2, 4}, "3+4": {3, 4}, "5+4": {4, 5}})
}

func TestLookupLinksToTheRecordThatWroteTheRow(t *testing.T) {
	s := newSite(t)
	rows := s.Topic("rows", 1)
	s.b.Stream(text(s.In)).JoinTable("lookup", s.b.Table("rows", text(rows)), concat).To(text(s.Out))
	s.send(s.record(rows, "a", 1, 0), s.record(rows, "a", 2, 1), s.record(rows, "b", 3, 2),
		unsampled(s.record(rows, "b", 4, 3)), s.record(s.In, "a", 5, 10), s.record(s.In, "b", 6, 11))
	s.run()
	apptest.Equal(t, s.tracesByValue(s.output("6+4")), map[string][]int{"5+2": {2, 5}, "6+4": {6}})
}

func TestJoinsOfTablesLinkBothRows(t *testing.T) {
	s := newSite(t)
	same, foreign := s.Topic("same", 1), s.Topic("foreign", 1)
	left := s.b.Table("left", text(s.In))
	left.Join("by-key", s.b.Table("same", text(same)), concat).ToStream().To(text(s.Out))
	left.JoinForeign("by-value", s.b.Table("foreign", text(foreign)), func(_, value string) (string, bool) {
		return value, true
	}, concat).ToStream().To(text(s.Out))
	s.send(s.record(same, "a", 1, 0), s.record(foreign, "3", 2, 0))
	s.run()
	kafkatest.Eventually(t, "the right rows", func() bool { return s.app.Status().Counts.Processed == 2 })
	s.send(s.record(s.In, "a", 3, 10))
	s.output("3+1")
	apptest.Equal(t, s.tracesByValue(s.output("3+2")), map[string][]int{"3+1": {1, 3}, "3+2": {2, 3}})
}

func TestSessionLinksToItsLastRecordToo(t *testing.T) {
	s := newSite(t)
	s.b.Stream(text(s.In)).GroupByKey().SessionedBy(streams.SessionWindows(time.Minute)).Reduce("visits", concat, streams.FinalResults()).
		Map(func(w streams.Windowed[string], value string) (string, string) { return w.Key, value }).To(text(s.Out))
	s.run()
	s.send(s.record(s.In, "a", 1, 0), s.record(s.In, "a", 2, 30), unsampled(s.record(s.In, "b", 3, 600)))
	apptest.Equal(t, s.tracesByValue(s.output("1+2")), map[string][]int{"1+2": {1, 2}})
}

func TestLookupInAVersionedTableLinksToTheVersionThatItRead(t *testing.T) {
	s := newSite(t)
	rows := s.Topic("rows", 1)
	s.b.Stream(text(s.In)).JoinTable("lookup", s.b.Table("rows", text(rows), streams.Versioned(time.Hour)), concat).To(text(s.Out))
	s.send(s.record(rows, "a", 1, 0), s.record(rows, "a", 2, 20))
	s.run()
	kafkatest.Eventually(t, "both versions", func() bool { return s.app.Status().Counts.Processed == 2 })
	s.send(s.record(s.In, "a", 3, 10))
	apptest.Equal(t, s.tracesByValue(s.output("3+1")), map[string][]int{"3+1": {1, 3}})
}
