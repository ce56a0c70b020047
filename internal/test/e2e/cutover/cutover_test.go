package cutover

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
	"github.com/millrace/millrace/streams/cli"
	"github.com/millrace/millrace/streams/metrics"
)

func wantFenced(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, streams.ErrFenced) {
		t.Fatalf("got %v; want the error of a fenced application", err)
	}
}

// gauge returns zero for a metric that has no series.
func gauge(t *testing.T, in *apptest.Instance, name string) float64 {
	t.Helper()
	registry := prometheus.NewRegistry()
	apptest.Must(t, registry.Register(metrics.NewCollector(in.App)))
	families, err := registry.Gather()
	apptest.Must(t, err)
	for _, family := range families {
		if family.GetName() == name {
			return family.GetMetric()[0].GetGauge().GetValue()
		}
	}
	return 0
}

func TestChainOfReleasesGivesEachResultOnce(t *testing.T) {
	w := newWorld(t)
	stop := w.flow()
	blue := w.release("blue")
	blues := []*apptest.Instance{blue.start(), blue.start()}
	w.awaitOutput(blue)

	green := w.shadow("green", blue)
	green.partitions = 3
	greens := green.start()
	apptest.Equal(t, green.status().Phase, admin.Shadowing)
	first := green.cutOver()
	for _, in := range blues {
		wantFenced(t, in.Failure())
		apptest.Equal(t, in.Status().Cutover.FencedBy, green.ID)
		apptest.Equal(t, gauge(t, in, "millrace_fenced"), 1)
	}
	w.awaitOutput(green)
	apptest.Equal(t, green.cutOver(), first)
	apptest.Equal(t, green.status(), admin.CutoverStatus{Phase: admin.TookOver, From: blue.ID, To: green.ID, Result: first})
	apptest.Equal(t, greens.Status().Cutover.SilenceSeconds, first.SilenceSeconds)
	apptest.Equal(t, gauge(t, greens, "millrace_cutover_silence_seconds"), first.SilenceSeconds)
	apptest.WantError(t, admin.AbandonCutover(t.Context(), green.app()), "too late")

	purple := w.shadow("purple", green)
	purples := purple.start()
	second := purple.cutOver()
	wantFenced(t, greens.Failure())
	w.awaitOutput(purple)

	apptest.Equal(t, blue.status().Phase, admin.Fenced)
	wantFenced(t, blue.Start(blue.topology()).Failure())
	_, err := admin.PlanReset(t.Context(), blue.app(), admin.ResetOptions{To: admin.Start(), Wait: kafkatest.Timeout})
	wantFenced(t, err)

	stop()
	w.wantFinals(w.finish(purple, purples), purple.window)
	w.wantSigned([]*release{blue, green, purple}, first, second)
}

// An idle timeout has closed windows in one application that are open in the other.
func TestWindowsThatOnlyOneHasClosedLeaveOnce(t *testing.T) {
	for _, c := range []struct {
		impatient        string
		oldSize, newSize int
	}{{"blue", 2, 3}, {"green", 2, 3}, {"green", 0, 0}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			w := newWorld(t)
			blue := w.release("blue")
			blue.partitions = c.oldSize
			green := w.shadow("green", blue)
			green.partitions = c.newSize
			impatient := map[string]*release{"blue": blue, "green": green}[c.impatient]
			impatient.windowOptions = []streams.StepOption{streams.IdleTimeout(100 * time.Millisecond)}
			apptest.Must(t, w.send(w.producer(), 100)) // Two whole windows, of which the second stays open.
			in := map[string]*apptest.Instance{"blue": blue.start(), "green": green.start()}[c.impatient]
			in.Until("the timeout to close all 12 windows", func() bool {
				return slices.ContainsFunc(in.Status().Steps, func(s streams.StepStatus) bool { return s.Forwarded == 12 })
			})

			green.cutOver()
			w.wantFinals(w.sent, blue.window)
			for name, results := range values(kafkatest.ReadAll(t, w.Brokers, w.finals)) {
				if !strings.HasSuffix(results[0], "blue") {
					t.Errorf("window %q left as %q", name, results)
				}
			}
			// Any window that the new application had left open would now leave again.
			apptest.Must(t, w.send(w.producer(), 300))
			w.awaitOutput(green)
			w.wantFinals(w.sent[:100], blue.window)
		})
	}
}

func TestChangedWindowAndNewInputAtTheCommandLine(t *testing.T) {
	w := newWorld(t)
	stop := w.flow()
	extra, totals := w.Topic("extra", 1), w.Topic("totals", 1)
	kafkatest.Produce(t, w.Brokers, kafkatest.Record(extra, "before", "the cut"))
	blue := w.release("blue")
	blue.start()
	green := w.shadow("green", blue)
	green.window = time.Second
	green.extend = func(b *streams.Builder) {
		b.Table("extras", textTopic(extra)).ToStream().To(textTopic(totals))
	}
	greens := green.start()
	w.awaitOutput(blue)
	execute := func(args ...string) (string, error) {
		return green.Execute(cli.Command(green.ID, green.topology()), append(args, "--brokers", strings.Join(w.Brokers, ","))...)
	}
	wantOutput := func(args []string, parts ...string) {
		t.Helper()
		out, err := execute(args...)
		apptest.Must(t, err)
		apptest.WantError(t, errors.New(out), parts...)
	}
	wantOutput([]string{"status"}, "muted shadow of")
	wantOutput([]string{"cutover", "--dry-run", "--write-out", "extras"}, "not read", `"counts" has changed`, "written out to", totals)
	_, err := execute("cutover")
	apptest.WantError(t, err, "not confirmed")
	wantOutput([]string{"cutover", "abandon"}, "stays muted")
	wantOutput([]string{"cutover", "--yes", "--write-out", "extras", "--max-silence", "30s"}, "hold", "halt", "took over from")
	apptest.Equal(t, values(kafkatest.ReadAll(t, w.Brokers, totals)), map[string][]string{"before": {"the cut"}})

	out, err := execute("cutover", "--json")
	apptest.Must(t, err)
	var printed struct {
		Result *admin.CutoverResult `json:"result"`
	}
	_, members, _ := strings.Cut(out, "{\n") // Lines of progress come first.
	apptest.Must(t, json.Unmarshal([]byte("{"+members), &printed))
	w.awaitOutput(green)
	stop()
	afterCut := slices.DeleteFunc(w.finish(green, greens), func(r *kgo.Record) bool { return r.Offset < cutOf(printed.Result, r) })
	w.wantFinals(afterCut, green.window)
	w.wantFinals(nil, blue.window)
	w.wantSigned([]*release{blue, green}, printed.Result)
}

// killer cuts a command off from Kafka once it has written a record that contains some text.
type killer struct {
	after string
	tap   kafkatest.Tap
	kill  context.CancelFunc
}

func (k *killer) OnProduceRecordUnbuffered(r *kgo.Record, err error) {
	if err == nil && strings.Contains(string(r.Value), k.after) {
		k.tap.On(kafkatest.Cut)
		k.kill()
	}
}

func TestKilledCommandLeavesNothingHeld(t *testing.T) {
	for after, fenced := range map[string]bool{`"hold"`: false, `"drain"`: false, `"halt"`: false, `"fenced"`: true} {
		t.Run(strings.Trim(after, `"`), func(t *testing.T) {
			w := newWorld(t)
			stop := w.flow()
			blue := w.release("blue")
			blues := blue.start()
			green := w.shadow("green", blue)
			greens := green.start()

			ctx, kill := context.WithCancel(t.Context())
			defer kill()
			k := &killer{after: after, kill: kill}
			// A short silence makes the lease short. On a busy machine, it may not be enough to get that far.
			// The commit interval only makes the command patient with a lag.
			for silence := 2 * time.Second; ctx.Err() == nil; silence *= 4 {
				_, err := green.tryCutover(ctx, admin.CutoverOptions{MaxSilence: silence},
					streams.ClientOptions(k.tap.Option(), kgo.WithHooks(k)), streams.CommitInterval(2*time.Second))
				if ctx.Err() == nil && !errors.Is(err, admin.ErrCutoverAbandoned) {
					t.Fatalf("the command was not killed, and returned %v", err)
				}
			}
			if fenced {
				wantFenced(t, blues.Failure())
				w.awaitOutput(green)
			} else {
				for _, in := range []*apptest.Instance{blues, greens} {
					in.Until("the lease to run out", func() bool { return in.Status().Cutover.Stage == "" })
				}
				before := blues.Status().Counts.Processed
				blues.Until("the old application to go on", func() bool { return blues.Status().Counts.Processed > before+50 })
				apptest.Equal(t, green.status().Phase, admin.Shadowing)
			}
			cut := green.cutOver()
			w.awaitOutput(green)
			stop()
			w.wantFinals(w.finish(green, greens), green.window)
			w.wantSigned([]*release{blue, green}, cut)
		})
	}
}

func TestRivalCommandsAndShadows(t *testing.T) {
	w := newWorld(t)
	stop := w.flow()
	blue := w.release("blue")
	blue.start()
	shadows := []*release{w.shadow("green", blue), w.shadow("purple", blue)}
	instances := []*apptest.Instance{shadows[0].start(), shadows[1].start()}
	var results [4]*admin.CutoverResult
	var errs [4]error
	var commands sync.WaitGroup
	for i := range results {
		commands.Go(func() {
			results[i], errs[i] = shadows[i%2].tryCutover(t.Context(), admin.CutoverOptions{MaxSilence: kafkatest.Timeout})
		})
	}
	commands.Wait()
	winner := slices.Index(errs[:2], nil)
	if winner < 0 {
		t.Fatal(errs)
	}
	apptest.Must(t, errs[winner+2])
	apptest.Equal(t, results[winner+2], results[winner])
	apptest.WantError(t, errs[1-winner], "will stay muted")
	apptest.WantError(t, errs[3-winner], "will stay muted")
	w.awaitOutput(shadows[winner])
	stop()
	w.wantFinals(w.finish(shadows[winner], instances[winner]), blue.window)
	w.wantSigned([]*release{blue, shadows[winner]}, results[winner])
}

func TestInstancesDieInTheMiddle(t *testing.T) {
	w := newWorld(t)
	stop := w.flow()
	blue := w.release("blue")
	green := w.shadow("green", blue)
	blues := []*apptest.Instance{blue.start(), blue.start()}
	greens := []*apptest.Instance{green.start(), green.start()}
	dying := map[string]*apptest.Instance{"drain": blues[0], "halt": greens[0]}
	cut, err := green.tryCutover(t.Context(), admin.CutoverOptions{MaxSilence: kafkatest.Timeout, Progress: func(p admin.CutoverProgress) {
		if in := dying[p.Stage]; in != nil {
			in.Tap.On(kafkatest.Cut)
		}
	}})
	apptest.Must(t, err)
	wantFenced(t, blues[1].Failure())
	// Both come back, knowing nothing of what has happened since.
	blues[0].Tap.Rule(nil)
	greens[0].Tap.Rule(nil)
	wantFenced(t, blues[0].Failure())
	greens[0].Until("the instance to rejoin", func() bool { return !greens[0].Muted() && greens[0].Ready() == nil })
	w.awaitOutput(green)
	stop()
	w.wantFinals(w.finish(green, greens[1]), green.window)
	w.wantSigned([]*release{blue, green}, cut)
}

func TestTaskThatDoesNotAnswerEndsTheSilence(t *testing.T) {
	w := newWorld(t)
	blue := w.release("blue")
	blue.start()
	green := w.shadow("green", blue)
	greens := green.start()
	greens.Tap.On(kafkatest.Cut, kmsg.OffsetCommit, kmsg.TxnOffsetCommit)
	_, err := green.tryCutover(t.Context(), admin.CutoverOptions{MaxSilence: 2 * time.Second})
	greens.Tap.Rule(nil)
	apptest.WantError(t, err, "hold round had not ended", "has not answered")
	w.flow()
	w.awaitOutput(blue)
}

func TestRefusalsAndAbandonment(t *testing.T) {
	w := newWorld(t)
	stop := w.flow()
	blue := w.release("blue")
	blues := blue.start(streams.AtLeastOnce())
	green := w.shadow("green", blue)
	required, err := green.app().Requirements(t.Context())
	apptest.Must(t, err)
	if !slices.ContainsFunc(required.Grants, func(g streams.RequiredGrant) bool { return g.Name == blue.ID+"-meta" }) {
		t.Errorf("the old meta topic is not among %v", required.Grants)
	}
	_, err = green.tryCutover(t.Context(), admin.CutoverOptions{})
	apptest.WantError(t, err, "has never run")
	_, err = blue.tryCutover(t.Context(), admin.CutoverOptions{})
	apptest.WantError(t, err, "is no shadow")

	greens := green.start(streams.AtLeastOnce())
	other := *green
	other.window *= 2
	_, err = other.tryCutover(t.Context(), admin.CutoverOptions{})
	apptest.WantError(t, err, "run it with their binary")

	w.awaitOutput(blue)
	greens.Pause()
	greens.Until("the shadow to fall behind", func() bool { return green.status().Behind > 50 })
	_, err = green.tryCutover(t.Context(), admin.CutoverOptions{Wait: 200 * time.Millisecond})
	apptest.WantError(t, err, "nothing has changed", "offsets behind")
	greens.Resume()

	_, err = green.tryCutover(t.Context(), admin.CutoverOptions{MaxSilence: kafkatest.Timeout, Progress: func(p admin.CutoverProgress) {
		if p.Stage == "halt" && p.WaitsFor == "" {
			apptest.Equal(t, blue.status(), admin.CutoverStatus{Phase: admin.CuttingOver, From: blue.ID, To: green.ID, Stage: "drain"})
			apptest.Equal(t, gauge(t, blues, "millrace_cutover_stage"), 1)
			apptest.Must(t, admin.AbandonCutover(t.Context(), green.app()))
		}
	}})
	if !errors.Is(err, admin.ErrCutoverAbandoned) {
		t.Fatal(err)
	}

	cut := green.cutOver()
	wantFenced(t, blues.Failure())
	w.awaitOutput(green)
	stop()
	w.wantFinals(w.finish(green, greens), green.window)
	w.wantSigned([]*release{blue, green}, cut)
}

// One input ends in an aborted transaction, one has lost its records to retention, and one is read by the old release alone.
func TestInputsThatEndInNoRecord(t *testing.T) {
	w := newWorld(t)
	emptied, dropped := w.Topic("emptied", 1), w.Topic("dropped", 1)
	kafkatest.Produce(t, w.Brokers, kafkatest.Record(emptied, "long", "gone"), kafkatest.Record(dropped, "only", "blue"))
	var gone kadm.Offsets
	gone.AddOffset(emptied, 0, 1, -1)
	_, err := w.Admin.DeleteRecords(t.Context(), gone)
	apptest.Must(t, err, w.send(w.producer(), 100))
	aborter := kafkatest.Client(t, w.Brokers, kgo.TransactionalID(w.ID), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	apptest.Must(t, aborter.BeginTransaction(), aborter.ProduceSync(t.Context(), kafkatest.Record(w.In, "k0", "aborted")).FirstErr(),
		aborter.EndTransaction(t.Context(), kgo.TryAbort))
	reading := func(topic string) func(*streams.Builder) {
		return func(b *streams.Builder) { b.Stream(textTopic(topic)).ForEach(func(string, string) {}) }
	}
	blue := w.release("blue")
	blue.extend = reading(dropped)
	blue.start()
	green := w.shadow("green", blue)
	green.extend = reading(emptied)
	greens := green.start()

	cut := green.cutOver()
	apptest.Equal(t, cut.Cut, []admin.Offset{
		{Topic: dropped, Offset: 1}, {Topic: emptied, Offset: 1}, {Topic: w.In, Offset: 52}, {Topic: w.In, Partition: 1, Offset: 50},
	})
	w.wantFinals(w.finish(green, greens), green.window)
	w.wantSigned([]*release{blue, green}, cut)
}
