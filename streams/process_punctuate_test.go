package streams_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// punctuating makes a processor that passes records on, and forwards "tick" at intervals.
func punctuating(name string, from time.Time, interval time.Duration, domain streams.TimeDomain) func(*textContext) (textProcessor, error) {
	return func(p *textContext) (textProcessor, error) {
		p.PunctuateFrom(from, interval, domain, func(context.Context, time.Time) error {
			if _, ok := p.Origin(); ok {
				return errors.New("a punctuation has an origin")
			}
			return p.Forward(text{Key: name, Value: "tick"})
		})
		return func(_ context.Context, r text) error { return p.Forward(r) }, nil
	}
}

func TestPunctuationOnStreamTimeFollowsJavasSchedule(t *testing.T) {
	for _, restart := range []bool{false, true} {
		in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
		b.Stream(in).Process("p", punctuating("p", time.Time{}, 10*time.Millisecond, streams.EventTime)).To(out)
		d := drive(t, b)
		for _, ms := range []int64{13, 19, 20, 4, 57, 59, 60} {
			d.PipeRecords(in, stampedText("k", "v", ms))
			if restart {
				d.Restart()
			}
		}
		d.Advance(time.Hour)
		equal(t, stampedPairs(d.Read(out)), []string{
			"k=v@13", "p=tick@13", "k=v@19", "k=v@20", "p=tick@20", "k=v@4", "k=v@57", "p=tick@57", "k=v@59", "k=v@60", "p=tick@60"})
	}
}

func TestPunctuationOnTheWallClockKeepsItsPhase(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
	b.Stream(in).Process("p", punctuating("p", time.Time{}, 10*time.Millisecond, streams.WallClock)).To(out)
	d := drive(t, b, testutil.ClockAt(time.UnixMilli(1003)))
	for _, ms := range []int{9, 1, 35, 4, 1} {
		d.Advance(time.Duration(ms) * time.Millisecond)
		d.Restart()
	}
	equal(t, stampedPairs(d.Read(out)), []string{"p=tick@1013", "p=tick@1048", "p=tick@1053"})
}

func TestPunctuationFromAStartLeavesOutThePast(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
	b.Stream(in).
		Process("past", punctuating("past", time.UnixMilli(5), 100*time.Millisecond, streams.WallClock)).
		Process("future", punctuating("future", time.UnixMilli(1150), 100*time.Millisecond, streams.WallClock)).To(out)
	d := drive(t, b, testutil.ClockAt(time.UnixMilli(1010)))
	for _, ms := range []int{94, 1, 44, 1} {
		d.Advance(time.Duration(ms) * time.Millisecond)
	}
	equal(t, stampedPairs(d.Read(out)), []string{"past=tick@1105", "future=tick@1150"})
}

func TestPunctuationsOfATaskFireInOrderOfTheirTimes(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
	b.Stream(in).
		Process("slow", punctuating("slow", time.Time{}, 30*time.Millisecond, streams.WallClock)).
		Process("fast", punctuating("fast", time.Time{}, 20*time.Millisecond, streams.WallClock)).To(out)
	d := drive(t, b)
	d.Advance(time.Second)
	wantRead(t, d, out, "fast=tick", "slow=tick")
}

func TestPunctuationThatFailsLeavesNoTrace(t *testing.T) {
	for _, domain := range []streams.TimeDomain{streams.EventTime, streams.WallClock} {
		in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder(streams.OnProcessError(streams.DeadLetter("dead")))
		marks := b.KeyValueStore[int64, string]("marks")
		b.Stream(in).Process("p", func(p *textContext) (textProcessor, error) {
			p.Punctuate(10*time.Second, domain, func(_ context.Context, now time.Time) error {
				err := errors.Join(p.KeyValue(marks).Put(now.Unix(), "x"), p.Forward(text{Key: "p", Value: "tick"}))
				if now.Unix() == 20 {
					return errors.New("unlucky")
				}
				return err
			})
			return ignoreText, nil
		}, streams.Stores(marks)).To(out)
		d := drive(t, b, testutil.ClockAt(time.Unix(0, 0)))
		for range 3 {
			d.Advance(10 * time.Second)
			d.Pipe(in, "k", "v")
		}
		equal(t, stampedPairs(d.Read(out)), []string{"p=tick@10000", "p=tick@30000"})
		equal(t, d.Contents[int64, string]("marks"), map[int64]string{10: "x", 30: "x"})
		equal(t, stampedPairs(d.Read(textTopic("dead"))), []string{"null=null@20000"})
	}
}
