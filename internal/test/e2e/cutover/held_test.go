package cutover

import (
	"context"
	"fmt"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

type textStream = streams.Stream[string, string]

// holdingSteps each pass every record on once, but for the suppression, which passes at least the last of each key.
var holdingSteps = []string{"outer", "grace", "wait", "sorted", "suppressed"}

// holding returns a topology in which each kind of step holds the input back. Nothing is ever written to the other topic.
func (r *release) holding(other string, wait time.Duration, options ...streams.StepOption) *streams.Topology {
	b := streams.NewBuilder()
	in, partners := b.Stream(textTopic(r.In)), b.Stream(textTopic(other))
	if r.partitions > 0 {
		in = in.Repartition("spread", streams.Partitions(r.partitions))
		partners = partners.Repartition("partners", streams.Partitions(r.partitions))
	}
	rows := partners.ToTable("rows", streams.Versioned(time.Hour))
	left := func(id string, _ streams.Optional[string]) string { return id }
	for i, out := range []textStream{
		in.LeftJoin("outer", partners, streams.JoinWithin(wait), left, options...),
		in.LeftJoinTable("grace", rows, left, append(options, streams.JoinGrace(wait))...),
		in.LeftJoinTable("wait", rows, left, append(options, streams.JoinWait(wait))...),
		in.InOrder("sorted", wait, options...).Records,
		in.ToTable("latest").Suppress("suppressed", wait, options...).ToStream(),
	} {
		out.Map(func(_, id string) (string, string) { return holdingSteps[i] + " " + id, r.name }).To(textTopic(r.Out))
	}
	topology, err := b.Build()
	apptest.Must(r.T, err)
	return topology
}

// takeOver cuts over to a shadow that runs a topology.
func (r *release) takeOver(topology *streams.Topology, progress func(admin.CutoverProgress)) *admin.CutoverResult {
	r.T.Helper()
	options := admin.CutoverOptions{MaxSilence: kafkatest.Timeout, Progress: progress}
	plan, err := admin.PlanCutover(r.T.Context(), r.App(topology, r.options...), options)
	apptest.Must(r.T, err)
	result, err := plan.Apply(r.T.Context())
	apptest.Must(r.T, err)
	r.T.Logf("the silence was %.2f s", result.SilenceSeconds)
	return result
}

// wantAllLeftOnce stops the last release, has it release all that it holds, and checks the output.
func (r *release) wantAllLeftOnce(in *apptest.Instance, topology *streams.Topology) {
	r.T.Helper()
	in.Stop()
	ctx, cancel := context.WithTimeout(r.T.Context(), kafkatest.Timeout)
	defer cancel()
	app := r.App(topology, streams.StopAtEnd(), streams.CloseWindowsAtStop(), streams.StateDir(r.T.TempDir()), streams.Logger(zap.NewNop()))
	apptest.Must(r.T, app.Run(ctx))
	written := values(kafkatest.ReadAll(r.T, r.Brokers, r.Out))
	for _, step := range holdingSteps {
		for n := range r.world.sent {
			name := fmt.Sprint(step, " ", n)
			replaced := step == "suppressed" && n < len(r.world.sent)-6
			if results := written[name]; len(results) > 1 || len(results) == 0 && !replaced {
				r.T.Errorf("%q left as %q", name, results)
			}
		}
	}
}

// The idle timeouts of these steps release what they hold without moving their clocks.
func TestRecordsThatOnlyOneHasReleasedLeaveOnce(t *testing.T) {
	for _, c := range []struct {
		impatient        string
		oldSize, newSize int
	}{{"blue", 0, 0}, {"green", 2, 3}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			w := newWorld(t)
			other := w.Topic("other", inputPartitions)
			blue := w.release("blue")
			blue.partitions = c.oldSize
			green := w.shadow("green", blue)
			green.partitions = c.newSize
			options := map[string][]streams.StepOption{c.impatient: {streams.IdleTimeout(100 * time.Millisecond)}}
			apptest.Must(t, w.send(w.producer(), 6))
			blues := blue.Start(blue.holding(other, time.Minute, options["blue"]...))
			blues.Until("it to run", func() bool { return blues.Ready() == nil })
			topology := green.holding(other, time.Minute, options["green"]...)
			greens := green.Start(topology, green.options...)
			if results := 6 * len(holdingSteps); c.impatient == "blue" {
				blues.Until("the timeouts", func() bool { return len(kafkatest.ReadAll(t, w.Brokers, w.Out)) == results })
			} else {
				greens.Until("the timeouts", func() bool { return greens.Status().Counts.Muted[w.Out] == int64(results) })
			}
			greens.Until("it to run", func() bool { return greens.Ready() == nil })
			green.takeOver(topology, nil)
			green.wantAllLeftOnce(greens, topology)
		})
	}
}

// Only the old release has found an empty partition of the table idle, so only its join has given up on the records.
func TestWaitsThatTheTablesClockHasEndedEndInBoth(t *testing.T) {
	w := newWorld(t)
	other := w.Topic("other", inputPartitions)
	row := kafkatest.Record(other, "nobody", "row")
	row.Timestamp = epoch.Add(2 * time.Minute)
	apptest.Must(t, w.send(w.producer(), 6), w.producer().ProduceSync(t.Context(), row).FirstErr())
	blue := w.release("blue")
	blues := blue.Start(blue.holding(other, time.Minute), streams.InputIdleAfter(50*time.Millisecond))
	blues.Until("the waits to end", func() bool { return len(kafkatest.ReadAll(t, w.Brokers, w.Out)) >= 6 })
	green := w.shadow("green", blue)
	topology := green.holding(other, time.Minute)
	greens := green.Start(topology, append(green.options, streams.InputIdleAfter(time.Hour))...)
	greens.Until("it to run", func() bool { return greens.Ready() == nil })
	green.takeOver(topology, nil)
	green.wantAllLeftOnce(greens, topology)
}

// The old release passes its records through a topic of the user's, and has some on their way at the cut.
func TestTopicThatOnlyTheOldReleaseReadsBackIsDrained(t *testing.T) {
	w := newWorld(t)
	through := w.Topic("through", 1)
	build := func(r *release, pass func(*streams.Builder, textStream) textStream) *streams.Topology {
		b := streams.NewBuilder()
		pass(b, b.Stream(textTopic(r.In))).Map(func(_, id string) (string, string) { return id, r.name }).To(textTopic(r.Out))
		topology, err := b.Build()
		apptest.Must(t, err)
		return topology
	}
	blue := w.release("blue")
	blues := blue.Start(build(blue, func(b *streams.Builder, in textStream) textStream {
		in.To(textTopic(through))
		return b.Stream(textTopic(through))
	}))
	blues.Until("it to run", func() bool { return blues.Ready() == nil })
	green := w.shadow("green", blue)
	topology := build(green, func(_ *streams.Builder, in textStream) textStream {
		return in.Repartition("through")
	})
	greens := green.Start(topology, green.options...)
	greens.Until("it to run", func() bool { return greens.Ready() == nil })
	producer := w.producer()
	cut := green.takeOver(topology, func(p admin.CutoverProgress) {
		if p.Stage == "hold" && len(w.sent) == 0 {
			blues.Pause()
			apptest.Must(t, w.send(producer, 10))
		} else if p.Stage == "drain" {
			blues.Resume()
		}
	})
	w.wantSigned([]*release{blue, green}, cut)
}

func TestHeldRecordsLeaveOnceThroughARescale(t *testing.T) {
	w := newWorld(t)
	stop := w.flow()
	other := w.Topic("other", inputPartitions)
	blue := w.release("blue")
	blues := blue.Start(blue.holding(other, grace))
	blues.Until("some input", func() bool { return blues.Status().Counts.Processed > 300 })
	green := w.shadow("green", blue)
	green.partitions = 3
	topology := green.holding(other, grace)
	greens := green.Start(topology, green.options...)
	greens.Until("it to run", func() bool { return greens.Ready() == nil })
	green.takeOver(topology, nil)
	stop()
	green.wantAllLeftOnce(greens, topology)
}
