package join_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/engine/taskstats"
	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/runtimetest"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// fanOutPartners are so many that answers of a wide row take three of the driver's batches.
const fanOutPartners = 200

func wideRow(label string) string { return label + strings.Repeat(".", 100_000) }

func fanOutTopic(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

// joinToLabels joins each row of left with the right row that its value names, and keeps that one's label.
func joinToLabels(
	b *streams.Builder, left streams.Topic[string, string], right streams.Table[string, string],
) streams.Stream[string, string] {
	return b.Table("left", left).JoinForeign("joined", right, func(_, value string) (string, bool) { return value, true },
		func(_, row string) string { return strings.TrimRight(row, ".") }, streams.EmitEveryUpdate()).ToStream()
}

func mustBuild(t *testing.T, b *streams.Builder) *streams.Topology {
	t.Helper()
	built, err := b.Build()
	apptest.Must(t, err)
	return built
}

func subscribeAll(d *testutil.Driver, left streams.Topic[string, string], foreignKey string) {
	var records []streams.Record[string, string]
	for i := range fanOutPartners {
		key := fmt.Sprint(foreignKey, i)
		records = append(records, streams.Record[string, string]{Key: key, Value: foreignKey, Time: time.UnixMilli(1)})
	}
	d.PipeRecords(left, records...)
}

// histories counts the left rows by the labels that they have had.
func histories(results []streams.Record[string, string]) map[string]int {
	byKey, counts := map[string]string{}, map[string]int{}
	for _, r := range results {
		byKey[r.Key] += fmt.Sprintf("%s@%d ", r.Value, r.Time.UnixMilli())
	}
	for _, history := range byKey {
		counts[history]++
	}
	return counts
}

// failingAnswers fails the encoding of one answer, once it is armed.
type failingAnswers struct {
	serde.Serde[string]
	untilFailure *int
}

func (s failingAnswers) Encode(c serde.Context, dst []byte, value string) ([]byte, error) {
	if strings.HasSuffix(c.Topic, "-response-topic") {
		*s.untilFailure--
		if *s.untilFailure == 0 {
			return nil, serde.Retryable(errors.New("a passing fault"))
		}
	}
	return s.Serde.Encode(c, dst, value)
}

func TestEachPartnerHearsOfEachChangeOnceAndInOrderAcrossAReplay(t *testing.T) {
	untilFailure := 0
	left, out := fanOutTopic("left"), fanOutTopic("out")
	right := streams.NewTopic[string, string]("right", serde.String(), failingAnswers{serde.String(), &untilFailure})
	b := streams.NewBuilder()
	joinToLabels(b, left, b.Table("right", right)).To(out)
	d := testutil.NewDriver(t, mustBuild(t, b), testutil.Partitions(2))
	subscribeAll(d, left, "hot")

	// An answer of the second batch fails, so the task starts again from its commit of the first.
	untilFailure = fanOutPartners / 2
	d.Queue(right, streams.Record[string, string]{Key: "hot", Value: wideRow("a"), Time: time.UnixMilli(10)})
	d.PipeAt(right, "hot", wideRow("b"), time.UnixMilli(20))
	d.Advance(time.Second)

	apptest.Equal(t, untilFailure < 0, true)
	apptest.Equal(t, histories(d.Read(out)), map[string]int{"a@10 b@20 ": fanOutPartners})
}

func TestChangesThatOneRecordMakesWaitBehindAnUnfinishedFanOut(t *testing.T) {
	left, right, out := fanOutTopic("left"), fanOutTopic("right"), fanOutTopic("out")
	b := streams.NewBuilder()
	// The second change of the row comes while the first is being answered, and in the same task.
	twice := b.Stream(right).FlatMapValues(func(string) []string { return []string{wideRow("a"), wideRow("b")} })
	joinToLabels(b, left, twice.ToTable("right")).To(out)
	d := testutil.NewDriver(t, mustBuild(t, b))
	subscribeAll(d, left, "hot")
	d.PipeAt(right, "hot", "", time.UnixMilli(10))
	d.Advance(time.Second)

	latest := map[string]streams.Record[string, string]{}
	for _, r := range d.Read(out) {
		latest[r.Key] = r
	}
	apptest.Equal(t, histories(slices.Collect(maps.Values(latest))), map[string]int{"b@10 ": fanOutPartners})
}

// inheritFanOut starts the answering task on a store with an unfinished fan-out, in the bytes that are documented.
func inheritFanOut(t *testing.T, withVersion1 bool) (*task.Task, *bytestore.Store) {
	b := streams.NewBuilder()
	joinToLabels(b, fanOutTopic("left"), b.Table("right", fanOutTopic("right"))).To(fanOutTopic("out"))
	layout, err := (*topology.Handle)(mustBuild(t, b)).Plan().Layout("app", map[string]int32{"left": 1, "right": 1, "out": 1})
	apptest.Must(t, err)
	answering := slices.IndexFunc(layout.Subtopologies, func(g *topology.Subtopology) bool { return g.Stores[0].Name == "right" })
	spec := layout.Task(layout.Subtopologies[answering], 0)
	state := runtimetest.OpenState(t, spec)
	subscriptions := state.Stores()[1]
	apptest.Must(t, state.Stores()[0].Put([]byte("hot"), []byte(wideRow("a")), 7))
	for i := range fanOutPartners {
		apptest.Must(t, subscriptions.Put(fmt.Appendf(nil, "\x03hot%03d", i), []byte("\x01\x00\x00\x00\x00"), 1))
	}
	apptest.Must(t, subscriptions.Put([]byte("\x80\x00\x00\x00\x00\x00\x00\x00\x00\x07hot"), []byte("\x01\x01\x01h\x01\x01v010"), 7))
	apptest.Must(t, state.Commit())

	resolver, polls := watermark.NewResolver(layout, watermark.Config{}), watermark.NewExchange()
	poll := watermark.Poll{Stamp: polls.Stamp(), Topics: map[string][]watermark.Partition{}, RecordsWanted: withVersion1}
	for topic, partitions := range resolver.Topics() {
		poll.Topics[topic] = make([]watermark.Partition, partitions)
	}
	polls.Publish(resolver.Resolve(poll))
	started, err := task.New(task.Config{
		Context: context.Background(), Layout: layout, Spec: spec, State: state, Offsets: make([]task.Offset, len(spec.Inputs)),
		Topic: func(name string) (*task.Destination, error) {
			return &task.Destination{Topic: name, Partitions: 1}, nil
		},
		Now: time.Now, Wake: func() {}, Stats: taskstats.New(zap.NewNop()), Watermarks: polls,
	})
	apptest.Must(t, err)
	t.Cleanup(started.Close)
	return started, subscriptions
}

// commitTick returns the left keys that one tick answers, and the watermark that its commit holds back.
func commitTick(t *testing.T, answering *task.Task) (answered []string, held int64) {
	apptest.Must(t, answering.Tick(), answering.Flush())
	answering.Drain(func(o *task.Output) {
		if o.Store == nil {
			apptest.Equal(t, fmt.Sprintf("%d %s %.7q", o.Time, o.Headers, o.Value), `7 [{h v}] "\x01\x03\x03hota"`)
			answered = append(answered, string(o.Key))
		}
	})
	_, numbers := offsetmeta.Decode(answering.Seal()[0].Metadata)
	apptest.Must(t, answering.ApplyCommit(task.Commit{}))
	return answered, numbers.Value("joined-subscription-response-topic:watermark-held")
}

func TestAStoredFanOutGoesOnInBatchesAndHoldsTheWatermarkUntilItsLast(t *testing.T) {
	answering, subscriptions := inheritFanOut(t, false)
	answering.LimitBatches(0)
	answered, held := commitTick(t, answering)
	apptest.Equal(t, len(answered), 0)

	answering.LimitBatches(1 << 20)
	for held == 7 {
		var batch []string
		batch, held = commitTick(t, answering)
		if len(batch) == 0 || len(batch) > 11 {
			t.Fatalf("a batch of a mebibyte has %d answers of 100 kB", len(batch))
		}
		answered = append(answered, batch...)
	}
	var want []string
	for i := 10; i < fanOutPartners; i++ {
		want = append(want, fmt.Sprintf("%03d", i))
	}
	apptest.Equal(t, answered, want)
	apptest.Equal(t, held, math.MaxInt64)
	for row, err := range subscriptions.Scan(bytestore.PrefixSpan([]byte{0x80})) {
		apptest.Must(t, err)
		t.Errorf("the row %q is left", row.Key)
	}
}

func TestNoFanOutIsLeftUnfinishedWhileTheFirstReleaseIsInTheGroup(t *testing.T) {
	answering, _ := inheritFanOut(t, true)
	answering.LimitBatches(1 << 20)
	answered, held := commitTick(t, answering)
	apptest.Equal(t, len(answered), fanOutPartners-10)
	apptest.Equal(t, held, math.MaxInt64)
}
