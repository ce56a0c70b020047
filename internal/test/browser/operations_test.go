package browser_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/base/outbox"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/browser"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
	"github.com/millrace/millrace/testutil"
)

// secret stands for a row that a database's error quotes.
const secret = "card-4111"

// flakySink is a database that can be down.
type flakySink struct {
	testutil.Sink[string, int64]
	down atomic.Bool
}

func (s *flakySink) Open(ctx context.Context, p streams.SinkPartition) (streams.SinkWriter[string, int64], streams.SinkPosition, error) {
	writer, position, err := s.Sink.Open(ctx, p)
	return flakyWriter{writer, s}, position, err
}

type flakyWriter struct {
	streams.SinkWriter[string, int64]
	sink *flakySink
}

func (w flakyWriter) Write(ctx context.Context, batch streams.SinkBatch[string, int64]) error {
	if w.sink.down.Load() {
		return serde.Retryable(errors.New("cannot store " + secret))
	}
	return w.SinkWriter.Write(ctx, batch)
}

// counting counts its input into a topic and a sink. Each result for the topic passes through visit.
func counting(s *apptest.Site, sink *flakySink, visit func()) *streams.Topology {
	b := streams.NewBuilder()
	counts := b.Stream(streams.NewTopic(s.In, serde.String(), serde.String())).GroupByKey().Count("counts")
	counts.ToSink("ledger", sink)
	counts.ToStream().Peek(func(string, int64) { visit() }).To(streams.NewTopic(s.Out, serde.String(), serde.Int64()))
	return build(s.T, b)
}

// wantNoSecret checks the page's data, in which a failure must show without its error.
func wantNoSecret(t *testing.T, in *instance) {
	t.Helper()
	request, response := httptest.NewRequest(http.MethodGet, prefix+"/v1/dashboard/group", nil), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer "+token)
	in.Config.Handler.ServeHTTP(response, request)
	if body := response.Body.String(); strings.Contains(body, secret) || !strings.Contains(body, `"failing"`) {
		t.Errorf("the overview is %s", body)
	}
}

func TestSnapshotsSavepointsSinksAndACutOverAreShown(t *testing.T) {
	s := apptest.NewSite(t, 1)
	page, sink := browser.Start(t), &flakySink{}
	s.Send("a", "b", "c")
	blue := serve(s, counting(s, sink, func() {}), nil, "blue",
		streams.Snapshots(streams.DirBucket(t.TempDir())), streams.SnapshotInterval(time.Second))
	page.Open(blue.link())
	page.Await("#operation-snapshots", "1 of 1 task", "The oldest was current", "0 failed")
	page.Await("#sinks tbody", "ledger running 0 3 0")
	page.Await("#topology .step", "ledger to-sink")
	apptest.Equal(t, len(page.Texts(".operation")), 1)

	dir := t.TempDir() + "/<b class=injected>"
	_, err := admin.CreateSavepoint(t.Context(), blue.app, dir, admin.SavepointOptions{Live: true})
	apptest.Must(t, err)
	page.Await("#operation-savepoints", dir, "held the input for")
	wantInert(t, page)

	// The write-out waits in the topology until the page has shown it.
	writing, finishWriting := context.WithCancel(t.Context())
	defer finishWriting()
	var shadow atomic.Pointer[streams.App]
	next := *s
	next.ID += "-green"
	green := serve(&next, counting(s, sink, func() {
		if app := shadow.Load(); app != nil && !app.Muted() {
			<-writing.Done()
		}
	}), nil, "green", streams.Shadow(s.ID), streams.MaintenanceInterval(200*time.Millisecond))
	shadow.Store(green.app)
	page.Open(green.link())
	page.Await("#health", "Running, muted")
	page.Await("#operation-shadow", "It shadows "+s.ID, "3 records from")
	page.Await("#sinks tbody", "ledger muted")

	sink.down.Store(true)
	s.Send("d")
	page.Open(blue.link())
	page.Await("#health", "A sink is failing")
	page.Await("#sinks tbody", "failing in 1 partition", "The log of blue")
	wantNoSecret(t, blue)
	wantFit(t, page, "operations")
	sink.down.Store(false)

	// The command waits in its hook until the page has shown a round.
	showing, shown := context.WithCancel(t.Context())
	defer shown()
	plan, err := admin.PlanCutover(t.Context(), green.app, admin.CutoverOptions{
		MaxSilence: time.Minute, WriteOut: []admin.WriteOut{{Table: "counts", Output: s.Out}},
		Progress: func(admin.CutoverProgress) {
			if blue.app.Status().Cutover.Stage != "" {
				<-showing.Done()
			}
		},
	})
	apptest.Must(t, err)
	applied := make(chan error, 1)
	go func() {
		_, err := plan.Apply(t.Context())
		applied <- err
	}()
	page.Await("#operation-cutover", "One is under way")
	shown()
	page.Await("#health", "Replaced by "+next.ID)
	page.Await("#operation-cutover", "fenced", "will not start again")
	page.Screenshot("fenced")

	page.Open(green.link())
	page.Await("#operation-shadow", "It is writing out counts")
	finishWriting()
	apptest.Must(t, <-applied)
	page.Await("#operation-shadow", "unmuted", "written out 4 records of counts")
	page.Await("#operation-cutover", "done", "The output was silent for")
}

func TestABoundedRunAndAnOutboxAreShown(t *testing.T) {
	s := apptest.NewSite(t, 1)
	page := browser.Start(t)
	s.Send("a", "b", "c")
	working, finish := context.WithCancel(t.Context())
	defer finish()
	in := streams.NewTopic(s.In, serde.String(), serde.String())
	b := streams.NewBuilder()
	b.Stream(in).ForEach(func(string, string) { <-working.Done() })
	page.Open(serve(s, build(t, b), nil, "batch", streams.StopAtEnd()).link())
	page.Await("#operation-bound", "under way", "the end of its input", "3 input offsets")
	finish()
	page.Await("#operation-bound", "drained")
	page.Await("#health", "Finished")

	fed := *operator.SpecOf(operator.Topic[string, string](in))
	fed.Outbox = &outbox.Source{Table: markup, Topic: s.In, Open: func(context.Context) (outbox.Table, error) {
		return nil, errors.New("cannot read " + secret)
	}}
	b = streams.NewBuilder()
	b.Stream(streams.Topic[string, string](operator.TopicOf[string, string](&fed))).ForEach(func(string, string) {})
	s.ID += "-relay"
	relay := serve(s, build(t, b), nil, "relay")
	page.Open(relay.link())
	page.Await("#outboxes tbody", markup, s.In, "failing", "The log of relay")
	page.Await("#health", "An outbox is failing")
	wantNoSecret(t, relay)
	wantInert(t, page)
}
