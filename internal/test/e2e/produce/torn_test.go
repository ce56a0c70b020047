package produce

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

type stream = streams.Stream[string, string]

// event is an input record. Its value is its time.
type event struct {
	key    string
	second int
}

// tear is a story in which an at-least-once commit is cut short after each of its requests in turn.
type tear struct {
	step func(*streams.Builder, stream) stream
	// The commit of torn is cut short. Those before it and after it pass.
	before, torn, after []event
	// requests is no fewer than the produce requests of that commit.
	requests int
	// want has the values that each key's output must include.
	want map[string][]string
	// only says that the output may have no other values.
	only bool
}

// padding makes keys so long that a changelog's batch has room for one record.
var padding = strings.Repeat(".", 230)

func oneRecordABatch() streams.StepOption { return streams.ChangelogConfig("max.message.bytes", "512") }

// recentHour is one that no broker's retention has reached.
var recentHour = time.Now().Truncate(time.Hour).Add(-6 * time.Hour)

func sendEvents(s *apptest.Site, events []event) {
	var records []*kgo.Record
	for _, e := range events {
		r := kafkatest.Record(s.In, e.key+padding, fmt.Sprint(e.second))
		r.Timestamp = recentHour.Add(time.Duration(e.second) * time.Second)
		records = append(records, r)
	}
	kafkatest.Produce(s.T, s.Brokers, records...)
}

func secondOf(at time.Time) int { return int(at.Sub(recentHour) / time.Second) }

// bounds names each window by its bounds, and by whether it has at least so many records as it must.
func bounds(counts streams.WindowedTable[string, int64], least func(start, end int) int64) stream {
	return counts.Map(func(w streams.Windowed[string], count int64) (string, string) {
		start, end := secondOf(w.Start), secondOf(w.End)
		if count < least(start, end) {
			return w.Key, fmt.Sprintf("%d-%d with only %d", start, end, count)
		}
		return w.Key, fmt.Sprintf("%d-%d", start, end)
	})
}

func tenSecondTimers(b *streams.Builder, in stream) stream {
	store := b.TimerStore[string]("timers", streams.EventTime, oneRecordABatch())
	return in.ProcessValues("wait", func(c *streams.ProcessorContext[string, string]) (streams.Processor[string, string], error) {
		timers := c.Timers(store, func(_ context.Context, key string, at time.Time) error {
			return c.Forward(streams.Record[string, string]{Key: key, Value: fmt.Sprint(secondOf(at))})
		})
		return func(_ context.Context, r streams.Record[string, string]) error {
			return timers.Set(r.Key, r.Time.Add(10*time.Second))
		}, nil
	}, streams.Stores(store))
}

// Time passes in steps at the end, since one step's results may be the next one's input.
var timePasses = []event{{"later", 100}, {"later", 1000}, {"later", 2000}, {"later", 3000}}

var tears = map[string]tear{
	"suppress": {
		step: func(_ *streams.Builder, in stream) stream {
			return in.ToTable("rows", streams.EmitEveryUpdate(), streams.TTL(500*time.Second, streams.EventTime)).
				Suppress("held", 10*time.Second, oneRecordABatch()).ToStream()
		},
		before: []event{{"a", 1}}, torn: []event{{"b", 20}}, after: append([]event{{"a", 21}}, timePasses...), requests: 7,
		want: map[string][]string{"a": {"1", "21"}, "b": {"20"}},
	},
	"timers": {
		step:   tenSecondTimers,
		before: []event{{"a", 1}, {"b", 2}, {"b", 9}}, torn: []event{{"c", 15}}, after: append([]event{{"a", 16}}, timePasses...),
		requests: 8,
		want:     map[string][]string{"a": {"11", "26"}, "b": {"19"}, "c": {"25"}}, only: true,
	},
	"ttl": {
		step: func(_ *streams.Builder, in stream) stream {
			return in.ToTable("rows", streams.TTL(10*time.Second, streams.EventTime), oneRecordABatch()).ToStream()
		},
		before: []event{{"a", 1}, {"b", 2}, {"b", 9}}, torn: []event{{"c", 15}}, after: timePasses, requests: 10,
		want: map[string][]string{"a": {"1", ""}, "b": {"9", ""}, "c": {"15", ""}}, only: true,
	},
	"sessions": {
		step: func(_ *streams.Builder, in stream) stream {
			counts := in.GroupByKey().SessionedBy(streams.SessionWindows(10*time.Second).WithGrace(time.Minute)).
				Count("counts", streams.FinalResults(), oneRecordABatch())
			return bounds(counts, func(int, int) int64 { return 6 })
		},
		before: []event{{"a", 1}, {"a", 2}, {"a", 18}, {"a", 19}}, torn: []event{{"a", 10}, {"a", 25}}, after: timePasses, requests: 4,
		want: map[string][]string{"a": {"1-25"}}, only: true,
	},
	"sliding windows": {
		step: func(_ *streams.Builder, in stream) stream {
			counts := in.GroupByKey().WindowedBy(streams.SlidingWindows(10*time.Second)).
				Count("counts", streams.FinalResults(), oneRecordABatch())
			return bounds(counts, func(_, end int) int64 { return map[int]int64{21: 1, 25: 2, 28: 3, 31: 2, 35: 1}[end] })
		},
		before: []event{{"a", 21}}, torn: []event{{"a", 25}, {"a", 28}}, after: timePasses, requests: 6,
		want: map[string][]string{"a": {"11-21", "15-25", "18-28", "21-31", "25-35"}}, only: true,
	},
	"versions": {
		step: func(_ *streams.Builder, in stream) stream {
			rows := in.Filter(func(_, value string) bool { return value != "3" }).
				ToTable("versions", streams.Versioned(time.Hour), oneRecordABatch())
			return in.JoinTable("lookup", rows, func(_, row string) string { return row })
		},
		before: []event{{"a", 1}}, torn: []event{{"a", 5}}, after: []event{{"a", 3}}, requests: 4,
		want: map[string][]string{"a": {"1", "5"}}, only: true,
	},
}

func TestAtLeastOnceHealsACommitThatIsTornAnywhere(t *testing.T) {
	for name, story := range tears {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// These runs mostly wait, so they all go at once.
			var runs sync.WaitGroup
			for passing := range story.requests + 1 {
				runs.Go(func() { t.Run(fmt.Sprint("after ", passing), func(t *testing.T) { story.run(t, passing) }) })
			}
			runs.Wait()
		})
	}
}

func (story tear) run(t *testing.T, passing int) {
	s := apptest.SiteOn(t, kafkatest.Brokers(t), 1)
	topology := build(s, func(b *streams.Builder) { story.step(b, b.Stream(text(s.In))).To(text(s.Out)) })
	options := []streams.Option{
		streams.AtLeastOnce(), streams.InstanceID("only"), streams.CommitInterval(200 * time.Millisecond), streams.Workers(1),
		streams.SessionTimeout(time.Minute), streams.StartTimeout(time.Minute), streams.MaintenanceInterval(time.Minute),
	}
	sendEvents(s, story.before)
	in := s.StartTapped(topology, options...)
	s.Drained(in, s.In)
	left := passing
	in.Tap.Rule(func(key kmsg.Key) kafkatest.Fate {
		if key == kmsg.Produce {
			left--
		}
		if key == kmsg.OffsetCommit || key == kmsg.Produce && left < 0 {
			return kafkatest.Cut
		}
		return kafkatest.Pass
	})
	sendEvents(s, story.torn)
	in.Until("the commit to be torn", func() bool {
		return in.Tap.Count(kmsg.Produce, kafkatest.Cut)+in.Tap.Count(kmsg.OffsetCommit, kafkatest.Cut) > 0
	})
	if passing == story.requests && in.Tap.Count(kmsg.Produce, kafkatest.Cut) > 0 {
		t.Errorf("the commit has more than %d requests, so some tears are not tried", passing)
	}
	in.Crash()

	in = s.Start(topology, options...)
	s.Drained(in, s.In)
	for _, e := range story.after {
		sendEvents(s, []event{e})
		s.Drained(in, s.In)
	}
	in.Stop()
	story.checkOutput(s)
	checkNoRowIsLeft(s)
}

func (story tear) checkOutput(s *apptest.Site) {
	got := map[string][]string{}
	for _, r := range kafkatest.ReadAll(s.T, s.Brokers, s.Out) {
		key := strings.TrimSuffix(string(r.Key), padding)
		got[key] = append(got[key], string(r.Value))
	}
	for key, want := range story.want {
		missing := slices.ContainsFunc(want, func(value string) bool { return !slices.Contains(got[key], value) })
		extra := slices.ContainsFunc(got[key], func(value string) bool { return !slices.Contains(want, value) })
		if missing || extra && story.only {
			s.T.Errorf("key %s gave %q, want %q", key, got[key], want)
		}
	}
}

// checkNoRowIsLeft checks that the changelogs have nothing of the keys that time has passed by.
func checkNoRowIsLeft(s *apptest.Site) {
	for _, topic := range s.Topics().Names() {
		if !strings.HasPrefix(topic, s.ID) || !strings.HasSuffix(topic, "-changelog") || strings.Contains(topic, "versions") {
			continue
		}
		rows := map[string]bool{}
		for _, r := range kafkatest.ReadAll(s.T, s.Brokers, topic) {
			rows[strings.Replace(string(r.Key), padding, "", 1)] = r.Value != nil
		}
		for key, present := range rows {
			if present && !strings.Contains(key, "later") {
				s.T.Errorf("%s still has the row %q", topic, key)
			}
		}
	}
}
