package eventtime_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// byItsValue moves a record's time by the duration that its value spells.
func byItsValue(_ context.Context, r record) (record, error) {
	by, err := time.ParseDuration(r.Value)
	r.Time = r.Time.Add(by)
	return r, err
}

func hourly(s streams.Stream[string, string], options ...streams.StepOption) streams.Stream[string, int64] {
	return byWindow(s.GroupByKey().WindowedBy(streams.TumblingWindows(time.Hour)).Count("counts", options...))
}

// The first bookings look like a constant shift. A watermark that believed them would make the rest late.
func TestAnUndeclaredShiftForwardMakesNoRecordLateBehindARepartition(t *testing.T) {
	type stream = streams.Stream[string, string]
	for name, redate := range map[string]func(stream) stream{
		"before the topic": func(s stream) stream { return s.MapRecordValues(byItsValue).Repartition("topic") },
		"after the topic":  func(s stream) stream { return s.Repartition("topic").MapRecordValues(byItsValue) },
	} {
		t.Run(name, func(t *testing.T) {
			s := scenario{partitions: 1}
			s.steps = func(b *streams.Builder, in, _ streams.Topic[string, string]) streams.Stream[string, int64] {
				return hourly(redate(b.Stream(in)))
			}
			d := testutil.NewDriver(t, s.topology(t, "left", "right", "out"))
			for i, ahead := range []string{"48h", "48h", "2h", "24h"} {
				d.PipeRecords(text("left"), at("hotel", ahead, time.Duration(i)*time.Second))
			}
			apptest.Equal(t, results(t, d), map[string]int64{"hotel 48h0m0s": 2, "hotel 2h0m0s": 1, "hotel 24h0m0s": 1})
		})
	}
}

func TestWithTimeShiftIsRefusedWhereItCannotHold(t *testing.T) {
	type stream = streams.Stream[string, string]
	for want, declare := range map[string]func(stream) stream{
		"cannot change times": func(s stream) stream {
			return s.MapRecordValues(byItsValue).Peek(func(_, _ string) {}).WithTimeShift(0, 0)
		},
		"already has bounds": func(s stream) stream { return s.MapRecordValues(byItsValue).WithTimeShift(0, 0).WithTimeShift(0, 0) },
		"the least first":    func(s stream) stream { return s.MapRecordValues(byItsValue).WithTimeShift(time.Hour, 0) },
		"whole milliseconds": func(s stream) stream { return s.MapRecordValues(byItsValue).WithTimeShift(0, time.Microsecond) },
	} {
		t.Run(want, func(t *testing.T) {
			b := streams.NewBuilder()
			declare(b.Stream(text("in"))).To(text("out"))
			_, err := b.Build()
			apptest.WantError(t, err, want, "shift_test.go")
		})
	}
}

func TestATimeOutsideTheDeclaredShiftIsAnErrorOfTheStep(t *testing.T) {
	start := func(policy streams.ErrorPolicy) *testutil.Driver {
		b := streams.NewBuilder(streams.OnProcessError(policy))
		hourly(b.Stream(text("in")).MapRecordValues(byItsValue).WithTimeShift(-time.Hour, 0).Repartition("topic")).To(numbers("out"))
		topology, err := b.Build()
		apptest.Must(t, err)
		return testutil.NewDriver(t, topology)
	}
	err := start(streams.Stop()).TryPipeRecords(text("in"), at("shop", "1ms", 0))
	apptest.WantError(t, err, "moved by 1ms", "WithTimeShift allows -1h0m0s to 0s")

	d := start(streams.Skip())
	for _, by := range []string{"0s", "-1h0m0.001s", "-1h"} {
		d.PipeRecords(text("in"), at("shop", by, 5*time.Hour))
	}
	apptest.Equal(t, len(d.Read(numbers("out"))), 2)
	apptest.Equal(t, dropped(d.Counts()), 1)
	apptest.Equal(t, d.Dropped("process error"), 1)
}

// The first record shows the shift, and goes back to wait for the rows before its new time. It has changed a store by then.
func TestAStepsFirstShiftedRecordCountsOnceAndMeetsItsRow(t *testing.T) {
	for name, policy := range map[string]streams.ErrorPolicy{"stop": streams.Stop(), "skip": streams.Skip()} {
		t.Run(name, func(t *testing.T) {
			b := streams.NewBuilder(streams.OnProcessError(policy))
			orders := b.Stream(text("orders"))
			orders.GroupByKey().Count("orders").ToStream().To(numbers("counts"))
			orders.MapRecordValues(byItsValue).LeftJoinTable("lookup", b.Table("rows", text("rows")), matched).To(numbers("out"))
			topology, err := b.Build()
			apptest.Must(t, err)
			d := testutil.NewDriver(t, topology, testutil.CommitEvery(10))
			d.Queue(text("orders"), at("ann", "1h", 0), at("ann", "1h", time.Second))
			d.Queue(text("rows"), at("ann", "row", time.Minute))
			d.Commit()

			apptest.Equal(t, fmt.Sprint(values(d.Read(numbers("out")))), "[1 1]")
			counts := values(d.Read(numbers("counts")))
			apptest.Equal(t, counts[len(counts)-1], 2)
			apptest.Equal(t, dropped(d.Counts()), 0)
		})
	}
}

func values(records []streams.Record[string, int64]) (all []int64) {
	for _, r := range records {
		all = append(all, r.Value)
	}
	return all
}

func TestAVaryingShiftIsWarnedOfOnKafka(t *testing.T) {
	s := scenario{partitions: 1, left: []record{at("hotel", "48h", 0), at("hotel", "2h", time.Second)}}
	s.steps = func(b *streams.Builder, in, _ streams.Topic[string, string]) streams.Stream[string, int64] {
		return hourly(b.Stream(in).MapRecordValues(byItsValue).Repartition("topic"))
	}
	d := deploy(t, s)
	d.wantTotal(2)
	apptest.Equal(t, d.Logged("declare the bounds with WithTimeShift"), true)
}
