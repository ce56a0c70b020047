package takeover_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

// These tests write by hand what Kafka Streams leaves. java_test.go runs the real thing.

const generated = "KSTREAM-AGGREGATE-STATE-STORE-0000000001"

// legacy is an application that has counted a, a and b, in all and by the minute. The
// first a's minute has been emitted, the second's has closed, and b's is open.
type legacy struct {
	*apptest.Site
	began   time.Time
	minutes string
}

func newLegacy(t *testing.T) *legacy {
	l := &legacy{Site: apptest.NewSite(t, 1), began: time.Now().Add(-time.Hour).Truncate(time.Minute)}
	l.minutes = l.Topic("minutes", 1)
	l.send("a", 0)
	l.send("a", 1)
	l.send("b", 2)
	l.internal(generated+"-changelog", []string{"cleanup.policy=compact"}, l.row("a", 1, 0), l.row("a", 2, 1), l.row("b", 1, 2))
	l.internal("minutes-changelog", windowConfigs, l.window("a", 0), l.window("a", 1), l.window("b", 2))
	l.commit(l.In, 3, map[string]int64{"minutes": l.at(1).UnixMilli()})
	return l
}

var windowConfigs = []string{"cleanup.policy=compact,delete", "retention.ms=86460000"}

// at is a second into a minute.
func (l *legacy) at(minute int) time.Time {
	return l.began.Add(time.Duration(minute)*time.Minute + time.Second)
}

func (l *legacy) send(key string, minute int) {
	kafkatest.Produce(l.T, l.Brokers, &kgo.Record{Topic: l.In, Key: []byte(key), Value: []byte(key), Timestamp: l.at(minute)})
}

func (l *legacy) row(key string, count uint64, minute int) *kgo.Record {
	return &kgo.Record{Key: []byte(key), Value: binary.BigEndian.AppendUint64(nil, count), Timestamp: l.at(minute)}
}

func (l *legacy) window(key string, minute int) *kgo.Record {
	r := l.row(key, 1, minute)
	r.Key = append(binary.BigEndian.AppendUint64(r.Key, uint64(l.at(minute).Truncate(time.Minute).UnixMilli())), 0, 0, 0, 0)
	return r
}

func (l *legacy) internal(name string, configs []string, records ...*kgo.Record) string {
	name = l.ID + "-" + name
	kafkatest.CreateTopic(l.T, l.Brokers, name, 1, configs...)
	for _, r := range records {
		r.Topic = name
	}
	kafkatest.Produce(l.T, l.Brokers, records...)
	return name
}

func (l *legacy) commit(topic string, at int64, entries map[string]int64) {
	offsets := kadm.Offsets{}
	offsets.Add(kadm.Offset{Topic: topic, At: at, LeaderEpoch: -1, Metadata: offsetmeta.Encode(l.at(2).UnixMilli(), entries)})
	kafkatest.Eventually(l.T, "the commit", func() bool { return l.Admin.CommitAllOffsets(l.T.Context(), l.ID, offsets) == nil })
}

func (l *legacy) topologyWith(size time.Duration, more func(streams.Stream[string, string])) *streams.Topology {
	b, windows := streams.NewBuilder(), streams.TumblingWindows(size)
	in := b.Stream(text(l.In))
	in.GroupByKey().Count("counts").ToStream().To(numbers(l.Out))
	in.GroupByKey().WindowedBy(windows).Count("minutes", streams.FinalResults()).
		To(streams.NewTopic(l.minutes, streams.WindowedSerde(serde.String(), windows), serde.Int64()))
	more(in)
	return build(l.Site, b)
}

func (l *legacy) topology() *streams.Topology {
	return l.topologyWith(time.Minute, func(streams.Stream[string, string]) {})
}

func (l *legacy) plan(
	ctx context.Context, topology *streams.Topology, waive []string, options ...streams.Option,
) (*admin.TakeoverPlan, error) {
	return admin.PlanTakeover(ctx, l.App(topology, options...),
		admin.TakeoverOptions{Stores: map[string]string{"counts": generated}, Waive: waive})
}

// finish runs the application on, and checks that nothing is lost or repeated.
func (l *legacy) finish(topology *streams.Topology) {
	l.T.Helper()
	l.send("late", 1)
	l.send("b", 2)
	l.send("a", 3)
	in := l.Start(topology)
	l.WantCounts(in, map[string]int64{"a": 3, "b": 2, "late": 1})
	in.Stop()
	var finals []string
	for _, r := range kafkatest.ReadAll(l.T, l.Brokers, l.minutes) {
		finals = append(finals, fmt.Sprintf("%c in minute %d: %d", r.Key[0], r.Timestamp.Sub(l.began)/time.Minute, r.Value[7]))
	}
	apptest.Equal(l.T, finals, []string{"a in minute 1: 1", "b in minute 2: 2"})
}

func TestTakeoverContinuesFromTheLeftovers(t *testing.T) {
	l := newLegacy(t)
	topology := l.topology()
	apptest.WantError(t, l.Start(topology).Failure(), "committed by Kafka Streams", "takeover")
	said, err := call(l.Site, topology, "check")
	apptest.WantError(t, errors.Join(err, errors.New(said)), "committed by Kafka Streams")
	for mapping, want := range map[string]string{
		"count=" + generated:   "no store",
		"counts=other":         "no changelog",
		"minutes=" + generated: "would replace",
	} {
		_, err := call(l.Site, topology, "takeover", "--yes", "--store", mapping)
		apptest.WantError(t, err, want)
	}
	takeover := []string{"takeover", "--store", "counts=" + generated}
	said, err = call(l.Site, topology, takeover...)
	apptest.WantError(t, errors.Join(err, errors.New(said)), "not confirmed", "copied from",
		"cleanup.policy=compact", "retention.ms=-1", "leave unused")
	apptest.Equal(t, l.Topics().Has(l.ID+"-counts-changelog"), false)

	_, err = call(l.Site, topology, append(takeover, "--yes")...)
	apptest.Must(t, err)
	apptest.WantError(t, l.Start(l.topologyWith(time.Hour, func(streams.Stream[string, string]) {})).Failure(), "window:minutes")
	l.finish(topology)
	configs, err := l.Admin.DescribeTopicConfigs(t.Context(), l.ID+"-minutes-changelog")
	apptest.Must(t, err)
	apptest.Equal(t, slices.ContainsFunc(configs[0].Configs, func(c kadm.Config) bool {
		return c.Key == "cleanup.policy" && c.MaybeValue() == "compact"
	}), true)

	said, err = call(l.Site, topology, append(takeover, "--yes")...)
	apptest.Must(t, err)
	apptest.WantError(t, errors.New(said), "taken over already")
	in := l.Start(topology)
	in.Runs(1)
	if _, err := l.plan(t.Context(), topology, nil); !errors.Is(err, admin.ErrRunning) {
		t.Fatalf("while it runs, got %v", err)
	}
	in.Stop()

	l.send("a", 4)
	l.commit(l.In, 7, map[string]int64{"#at": 6}) // Java hands on the entries that it finds.
	apptest.WantError(t, l.Start(topology).Failure(), "committed by Kafka Streams")
	_, err = call(l.Site, topology, append(takeover, "--yes")...)
	apptest.WantError(t, err, "returned:"+l.ID)
}

func TestObstaclesAreNamed(t *testing.T) {
	compact := []string{"cleanup.policy=compact"}
	pending := func() []*kgo.Record { return []*kgo.Record{{Key: []byte("k"), Value: []byte("v")}} }
	emitted := func() []*kgo.Record { return append(pending(), &kgo.Record{Key: []byte("k")}) }
	for name, c := range map[string]struct {
		leave func(*legacy)
		more  func(streams.Stream[string, string])
		want  []string
	}{
		"undrained": {
			leave: func(l *legacy) { l.commit(l.internal("by-page-repartition", nil, emitted()...), 1, nil) },
			want:  []string{"undrained:", "by-page-repartition", "offset 1", "no lag"},
		},
		"drained": {leave: func(l *legacy) { l.commit(l.internal("by-page-repartition", nil, emitted()...), 2, nil) }},
		"suppressed": {
			leave: func(l *legacy) { l.internal("KTABLE-SUPPRESS-STATE-STORE-0000000007-changelog", compact, pending()...) },
			want:  []string{"rows:KTABLE-SUPPRESS-STATE-STORE-0000000007", "suppressed results", "reset"},
		},
		"suppress is empty": {leave: func(l *legacy) { l.internal("hold-store-changelog", compact, emitted()...) }},
		"join": {
			leave: func(l *legacy) { l.internal("pair-this-join-store-changelog", nil, pending()...) },
			want:  []string{"rows:pair-this-join-store", "pending records of a join", "reset"},
		},
		"foreign key": {
			leave: func(l *legacy) { l.internal("fk-subscription-store-changelog", compact, pending()...) },
			want:  []string{"rows:fk-subscription-store", "foreign-key", "reset"},
		},
		"foreign-key topic": {
			leave: func(l *legacy) { l.internal("fk-subscription-response-topic", nil, pending()...) },
			want:  []string{"undrained:", "fk-subscription-response-topic"},
		},
		"buffer of the same name": {
			leave: func(l *legacy) {
				l.internal("rows-changelog", compact)
				l.internal("hold-changelog", compact, pending()...)
			},
			more: func(in streams.Stream[string, string]) {
				in.ToTable("rows").Suppress("hold", time.Hour)
			}, want: []string{"rows:hold", "changelog is deleted"},
		},
		"table with no changelog": {
			more: func(in streams.Stream[string, string]) { in.ToTable("rows") },
			want: []string{"missing:rows", "map it", "starts empty"},
		},
		"windows for a table": {
			leave: func(l *legacy) { l.internal("rows-changelog", windowConfigs) },
			more:  func(in streams.Stream[string, string]) { in.ToTable("rows") }, want: []string{"kind:rows"},
		},
		"finals unrecorded": {leave: func(l *legacy) { l.commit(l.In, 3, nil) }, want: []string{"finals:minutes", "onWindowClose"}},
		"neighbour": {leave: func(l *legacy) {
			l.internal("eu-counts-changelog", compact, pending()...)
			neighbour := legacy{Site: &apptest.Site{T: l.T, Admin: l.Admin, ID: l.ID + "-eu"}}
			neighbour.commit(l.In, 1, nil)
		}},
		"group named as a store is": {leave: func(l *legacy) {
			l.internal("audit-changelog", compact, pending()...)
			reader := legacy{Site: &apptest.Site{T: l.T, Admin: l.Admin, ID: l.ID + "-audit"}}
			reader.commit(l.In, 1, nil)
		}, want: []string{"rows:audit"}},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLegacy(t)
			topology := l.topology()
			if c.leave != nil {
				c.leave(l)
			}
			if c.more != nil {
				topology = l.topologyWith(time.Minute, c.more)
			}
			plan, err := l.plan(t.Context(), topology, nil)
			apptest.Must(t, err)
			if c.want == nil {
				apptest.Equal(t, plan.Obstacles, nil)
				return
			}
			apptest.WantError(t, plan.Apply(t.Context()), c.want...)
			apptest.Equal(t, l.Topics().Has(l.ID+"-meta"), false)
			plan, err = l.plan(t.Context(), topology, []string{plan.Obstacles[0].Name})
			apptest.Must(t, err, plan.Apply(t.Context()))
			l.send("a", 2)
			l.WantCounts(l.Start(topology), map[string]int64{"a": 3})
		})
	}
}

func TestOtherWindowsAndSizesCannotBeWaived(t *testing.T) {
	l := newLegacy(t)
	kafkatest.CreateTopic(t, l.Brokers, l.ID+"-wide-changelog", 2, "cleanup.policy=compact")
	topology := l.topologyWith(time.Hour, func(in streams.Stream[string, string]) { in.ToTable("wide") })
	plan, err := l.plan(t.Context(), topology, []string{"kind:minutes", "partitions:wide"})
	apptest.Must(t, err)
	apptest.WantError(t, plan.Apply(t.Context()), "kind:minutes", "not a window of this store", "partitions:wide", "has 2 partitions")
}

func TestChangelogThatWouldBeDeletedIsNotCopied(t *testing.T) {
	l := newLegacy(t)
	l.internal("hold-changelog", []string{"cleanup.policy=compact"}, l.row("a", 1, 0))
	topology := l.topologyWith(time.Minute, func(in streams.Stream[string, string]) { in.ToTable("rows").Suppress("hold", time.Hour) })
	_, err := call(l.Site, topology, "takeover", "--yes", "--store", "counts="+generated, "--store", "rows=hold", "--waive", "rows:hold")
	apptest.WantError(t, err, "would delete", "another name")
	apptest.Equal(t, len(kafkatest.ReadAll(t, l.Brokers, l.ID+"-hold-changelog")), 1)
}

func TestRowsThatRetentionHasTakenAreNoticed(t *testing.T) {
	l := newLegacy(t)
	l.Delete(l.ID + "-minutes-changelog")
	offsets := kadm.Offsets{}
	changelog := l.internal("minutes-changelog", []string{"cleanup.policy=compact,delete", "retention.ms=-1", "retention.bytes=1000000"},
		l.window("a", 0), l.window("b", 0))
	offsets.AddOffset(changelog, 0, 1, -1)
	deleted, err := l.Admin.DeleteRecords(t.Context(), offsets)
	apptest.Must(t, err, deleted.Error())
	plan, err := l.plan(t.Context(), l.topology(), nil)
	apptest.Must(t, err)
	apptest.WantError(t, plan.Refusal(), "expired:minutes", "retention has deleted")
}

func TestThereIsNothingToTakeOverWithoutJava(t *testing.T) {
	l := &legacy{Site: apptest.NewSite(t, 1)}
	l.minutes = l.Topic("minutes", 1)
	_, err := l.plan(t.Context(), l.topology(), nil)
	apptest.WantError(t, err, "has no offsets")
	l.Send("a")
	in := l.Start(l.topology())
	l.Drained(in, l.In)
	in.Stop()
	_, err = l.plan(t.Context(), l.topology(), nil)
	apptest.WantError(t, err, "not those of Kafka Streams")
}

// Each attempt is cut off one write later than the last, until one gets through.
func TestInterruptedTakeoverIsRunAgain(t *testing.T) {
	l := newLegacy(t)
	topology := l.topology()
	writes := []kmsg.Key{kmsg.Produce, kmsg.CreateTopics, kmsg.DeleteTopics, kmsg.IncrementalAlterConfigs, kmsg.OffsetCommit}
	for allowed := int64(0); ; allowed++ {
		ctx, cancel := context.WithCancel(t.Context())
		var seen atomic.Int64
		tap := &kafkatest.Tap{}
		plan, err := l.plan(ctx, topology, nil, streams.ClientOptions(tap.Option()))
		apptest.Must(t, err)
		tap.Rule(func(key kmsg.Key) kafkatest.Fate {
			if slices.Contains(writes, key) && seen.Add(1) > allowed || ctx.Err() != nil {
				cancel()
				return kafkatest.Cut
			}
			return kafkatest.Pass
		})
		err = plan.Apply(ctx)
		if interrupted := ctx.Err() != nil; !interrupted {
			cancel()
			apptest.Must(t, err)
			apptest.Equal(t, allowed > 5, true)
			break
		}
		cancel()
		apptest.WantError(t, l.Start(topology).Failure(), "takeover")
		if l.Topics().Has(l.ID + "-counts-changelog") {
			_, err := call(l.Site, topology, "takeover", "--yes", "--waive", "rows:"+generated)
			apptest.WantError(t, err, "missing:counts") // Half a copy is not Java's changelog.
		}
	}
	l.finish(topology)
}

func TestManyWindowedStepsAndANamesakeAreTakenOver(t *testing.T) {
	l := newLegacy(t)
	const steps = 30
	closeTimes := map[string]int64{"minutes": l.at(1).UnixMilli()}
	for i := range steps {
		name := fmt.Sprint("per-minute-", i)
		l.internal(name+"-changelog", windowConfigs, l.window("b", 2))
		closeTimes[name] = l.at(1).UnixMilli() - int64(i)
	}
	l.commit(l.In, 3, closeTimes)
	topology := l.topologyWith(time.Minute, func(in streams.Stream[string, string]) {
		in.Join("minutes", in, streams.JoinWithin(0), func(left, _ string) string { return left })
		for i := range steps {
			in.GroupByKey().WindowedBy(streams.TumblingWindows(time.Minute)).Count(fmt.Sprint("per-minute-", i), streams.FinalResults())
		}
	})
	plan, err := l.plan(t.Context(), topology, nil)
	apptest.Must(t, err)
	apptest.Must(t, plan.Apply(t.Context()))

	offsets, err := l.Admin.FetchOffsets(t.Context(), l.ID)
	apptest.Must(t, err)
	_, committed := offsetmeta.Decode(offsets[l.In][0].Metadata)
	for name, want := range map[string]int64{
		"per-minute-29":                        closeTimes["per-minute-29"], // A second attempt needs Java's entry.
		"per-minute-29:emitted":                closeTimes["per-minute-29"] - 60_000,
		"minutes:time":                         l.at(2).UnixMilli(),
		"minutes-this-join-store/minutes:time": -1,
	} {
		apptest.Equal(t, committed.Value(name), want)
	}
	l.finish(topology)
}
