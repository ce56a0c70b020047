package streams_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// alarms sets each key's timer to the milliseconds in the value, or cancels it for
// "cancel". A timer forwards "ring", and then calls after if that is not nil.
func alarms(
	b *streams.Builder, in streams.Stream[string, string], domain streams.TimeDomain,
	after func(*streams.Timers[string], string, time.Time) error,
) streams.Stream[string, string] {
	store := b.TimerStore[string]("alarms", domain)
	return in.ProcessValues("alarm", func(p *textContext) (textProcessor, error) {
		var timers *streams.Timers[string]
		timers = p.Timers(store, func(_ context.Context, key string, at time.Time) error {
			if err := p.Forward(text{Value: "ring"}); err != nil || after == nil {
				return err
			}
			return after(timers, key, at)
		})
		return func(_ context.Context, r text) error {
			if ms, err := strconv.ParseInt(r.Value, 10, 64); err == nil {
				return timers.Set(r.Key, time.UnixMilli(ms))
			}
			if r.Value == "cancel" {
				return timers.Cancel(r.Key)
			}
			at, found, err := timers.Get(r.Key)
			if found {
				r.Value = fmt.Sprint(at.UnixMilli())
			}
			return errors.Join(err, p.Forward(r))
		}, nil
	}, streams.Stores(store))
}

func TestTimersFireOnceInOrderWhenEventTimePassesThem(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
	alarms(b, b.Stream(in), streams.EventTime, nil).To(out)
	d := drive(t, b)
	for _, set := range [][2]string{
		{"later", "10"}, {"b", "30"}, {"a", "30"}, {"sooner", "90"}, {"gone", "20"}, {"later", "40"},
		{"sooner", "25"}, {"gone", "cancel"}, {"edge", "50"},
	} {
		d.PipeRecords(in, stampedText(set[0], set[1], 1))
	}
	d.Advance(time.Hour)
	d.Restart()
	d.PipeRecords(in, stampedText("edge", "?", 50), stampedText("past", "3", 50))
	equal(t, stampedPairs(d.Read(out)), []string{"sooner=ring@25", "a=ring@30", "b=ring@30", "later=ring@40", "edge=50@50", "past=ring@3"})
	d.Restart()
	d.PipeRecords(in, stampedText("edge", "?", 51))
	equal(t, stampedPairs(d.Read(out)), []string{"edge=ring@50", "edge=?@51"})
	equal(t, changelogRows(d, "alarms"), nil)
}

func TestTimersOnTheWallClockSurviveRestarts(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
	alarms(b, b.Stream(in), streams.WallClock, nil).To(out)
	d := drive(t, b, testutil.ClockAt(time.UnixMilli(0)), testutil.CommitEvery(1000))
	for i := range 2500 {
		d.Queue(in, stampedText(fmt.Sprint(i), fmt.Sprint(3000-i), 9999))
	}
	d.Advance(500 * time.Millisecond)
	wantRead(t, d, out)
	d.Restart()
	d.Advance(2499 * time.Millisecond)
	d.Restart()
	got := d.Read(out)
	equal(t, len(got), 2499)
	for i, r := range got {
		equal(t, r.Time.UnixMilli(), int64(501+i))
	}
	d.Advance(time.Millisecond)
	wantRead(t, d, out, "0=ring")
}

func TestTimersSetByTimersKeepTheOrder(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
	alarms(b, b.Stream(in), streams.EventTime, func(timers *streams.Timers[string], key string, at time.Time) error {
		return timers.Set(key, at.Add(time.Duration(len(key))*10*time.Millisecond))
	}).To(out)
	d := drive(t, b)
	d.PipeRecords(in, stampedText("a", "10", 1), stampedText("bb", "15", 1), stampedText("x", "cancel", 41))
	equal(t, stampedPairs(d.Read(out)), []string{"a=ring@10", "bb=ring@15", "a=ring@20", "a=ring@30", "bb=ring@35", "a=ring@40"})
}

func TestTimersWaitForTheSlowestUpstreamTask(t *testing.T) {
	for seed := range uint64(5) {
		in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
		alarms(b, b.Stream(in).SelectKey(func(key, _ string) string { return key[1:] }), streams.EventTime, nil).To(out)
		d := drive(t, b, testutil.Partitions(4), testutil.ShuffleTasks(seed))
		// Each odd key is cancelled in time, from another partition, and a cancel that
		// overtakes its timer is no concern here.
		for i := range int64(100) {
			d.Queue(in, stampedText(fmt.Sprint("s", i), fmt.Sprint(1000+10*i), 1))
		}
		d.Commit()
		for i := range int64(100) {
			d.Queue(in, stampedText(fmt.Sprint("c", i-i%2), "cancel", 1000+10*(i-i%2)))
		}
		for i := range 20 {
			d.Queue(in, stampedText(fmt.Sprint("end", i), "cancel", 5000))
		}
		d.Advance(5 * time.Second)
		got := d.Read(out)
		equal(t, len(got), 50)
		for _, r := range got {
			equal(t, r.Time.UnixMilli()/10%2, 1)
		}
	}
}

func TestTimersHoldBackTimeDownstream(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
	source := b.Stream(in)
	rings := alarms(b, source.Filter(func(key, _ string) bool { return key != "past" }), streams.EventTime, nil)
	rings.Merge(source.Filter(func(key, _ string) bool { return key == "past" })).Repartition("moved").
		Deduplicate("ids", time.Millisecond, valueAsID).Unique.To(out)
	d := drive(t, b)
	d.PipeRecords(in, stampedText("a", "10", 1), stampedText("past", "x", 500))
	d.PipeRecords(in, stampedText("b", "cancel", 600))
	wantRead(t, d, out, "past=x", "a=ring")
}

func TestTimerThatFailsIsSkippedAlone(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder(streams.OnProcessError(streams.DeadLetter("dead")))
	alarms(b, b.Stream(in), streams.EventTime, func(timers *streams.Timers[string], key string, at time.Time) error {
		if key != "bad" {
			return nil
		}
		return errors.Join(timers.Set(key, at.Add(time.Millisecond)), errors.New("unlucky"))
	}).To(out)
	d := drive(t, b)
	d.PipeRecords(in, stampedText("a", "10", 1), stampedText("bad", "20", 1), stampedText("c", "30", 1),
		stampedText("x", "?", 99), stampedText("x", "?", 100))
	wantRead(t, d, out, "a=ring", "c=ring", "x=?", "x=?")
	equal(t, stampedPairs(d.Read(textTopic("dead"))), []string{"bad=null@20"})
}

func TestTimersRefuseWhatCannotWork(t *testing.T) {
	for want, after := range map[string]func(*streams.Timers[string], string, time.Time) error{
		"could go on for ever": func(timers *streams.Timers[string], key string, at time.Time) error { return timers.Set(key, at) },
		"between 1970 and 2262": func(timers *streams.Timers[string], key string, _ time.Time) error {
			return timers.Set(key, time.Time{})
		},
		"needs the key of the record or timer in hand": func(timers *streams.Timers[string], _ string, at time.Time) error {
			return timers.Set("other", at.Add(time.Hour))
		},
	} {
		in, b := textTopic("in"), streams.NewBuilder()
		alarms(b, b.Stream(in), streams.EventTime, after)
		wantError(t, drive(t, b).TryPipeRecords(in, stampedText("a", "1", 5)), want, `timers "alarms"`)
	}
	b := streams.NewBuilder()
	b.Stream(textTopic("in")).Process("p", func(*textContext) (textProcessor, error) {
		return ignoreText, nil
	}, streams.Stores(b.TimerStore[string]("t", streams.WallClock)))
	topology := build(t, b)
	wantError(t, driverFailure(func(t startFailure) { testutil.NewDriver(t, topology) }), `timers "t" have no function`)
}
