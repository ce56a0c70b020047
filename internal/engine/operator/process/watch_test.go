package process_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// watching says all that it hears. It fails on a rule of "bad".
func watching(b *streams.Builder, options ...streams.StepOption) *streams.Builder {
	global := b.GlobalTable("rules", rules, options...)
	b.Stream(in).Process("p", func(p *place) (processor, error) {
		p.WatchGlobal(global, func(context.Context) error {
			var rows []string
			for rule, err := range p.ScanGlobal(global) {
				if err != nil || rule.Value == "bad" {
					return errors.Join(err, errors.New("a bad rule"))
				}
				rows = append(rows, fmt.Sprintf("%.1s=%s@%d", rule.Key, rule.Value, rule.Time.UnixMilli()))
			}
			return say(p, "load %v", rows)
		}, func(_ context.Context, rule text) error {
			if rule.NullValue {
				return say(p, "delete %s", rule.Key)
			}
			if err := say(p, "change %s=%s@%d", rule.Key, rule.Value, rule.Time.UnixMilli()); err != nil || rule.Value != "bad" {
				return err
			}
			return errors.New("a bad rule")
		})
		return func(_ context.Context, r text) error { return say(p, "record %s", r.Value) }, nil
	}, streams.Stores(global)).To(out)
	return b
}

func TestAWatcherLoadsAtEachStartAndThenHearsOfChangesBeforeRecords(t *testing.T) {
	for _, options := range [][]streams.StepOption{nil, {streams.InMemory()}} {
		d := start(t, watching(streams.NewBuilder(), options...))
		d.Queue(in, at(50, "k", "x"))
		d.PipeRecords(rules, at(1, "b", "1"), at(2, "a", ""))
		wantSaid(t, d, "load []", "change b=1@1", "change a=@2", "record x")
		d.PipeRecords(rules, text{Key: "b", NullValue: true})
		apptest.Equal(t, d.Read(out), []text{at(50, "k", "delete b")})

		d.Queue(rules, at(3, "c", "3"))
		d.Queue(in, at(60, "k", "y"))
		d.Restart()
		wantSaid(t, d, "load [a=@2 c=3@3]", "record y")
	}
}

func TestEveryTaskHearsOfAChange(t *testing.T) {
	d := start(t, watching(streams.NewBuilder()), testutil.Partitions(2))
	d.PipeRecords(rules, at(1, "a", "1"))
	wantSaid(t, d, "load []", "load []", "change a=1@1", "change a=1@1")
}

func TestAWatcherThatFallsBehindLoadsAgain(t *testing.T) {
	d := start(t, watching(streams.NewBuilder()))
	long := strings.Repeat("k", 400<<10)
	d.PipeRecords(rules, at(1, "a"+long, "1"), at(2, "b"+long, "2"), text{Key: "a" + long, NullValue: true})
	d.PipeRecords(rules, at(3, "c", "3"))
	wantSaid(t, d, "load []", "load [b=2@2]", "change c=3@3")
}

func TestMoreChangesThanABatchAreAllHeard(t *testing.T) {
	d := start(t, watching(streams.NewBuilder(), streams.InMemory()))
	want := []string{"load []"}
	for i := range 2500 {
		d.Queue(rules, at(1, fmt.Sprint(i), "v"))
		want = append(want, fmt.Sprintf("change %d=v@1", i))
	}
	d.PipeRecords(in, at(1, "k", "x"))
	wantSaid(t, d, append(want, "record x")...)
}

func TestNoPolicySkipsAWatchersFailure(t *testing.T) {
	d := start(t, watching(streams.NewBuilder(streams.OnProcessError(streams.Skip()))))
	apptest.WantError(t, d.TryPipeRecords(rules, at(1, "a", "bad")), `handle a change of global table "rules"`, "a bad rule")
	wantSaid(t, d, "load []")
	d.Queue(rules, at(2, "a", "good"))
	d.Restart()
	wantSaid(t, d, "load [a=good@2]")
}

func TestAWatcherLoadsBeforeATimerThatIsDueAtTheStart(t *testing.T) {
	b := streams.NewBuilder()
	global, timers := b.GlobalTable("rules", rules), b.TimerStore[string]("timers", streams.WallClock)
	b.Stream(in).Process("p", func(p *place) (processor, error) {
		loaded := false
		alarms := p.Timers(timers, func(context.Context, string, time.Time) error { return say(p, "loaded: %v", loaded) })
		p.WatchGlobal(global, func(context.Context) error {
			loaded = true
			return nil
		}, func(context.Context, text) error { return nil })
		return func(_ context.Context, r text) error { return alarms.Set(r.Key, p.Now()) }, nil
	}, streams.Stores(global, timers)).To(out)
	d := start(t, b)
	d.Pipe(in, "a", "")
	wantSaid(t, d)
	d.Restart()
	wantSaid(t, d, "loaded: true")
}
