package audit

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/live/release"
)

const (
	// seconds is the input's length. Each partition has one payment a second, all of one account and one shop.
	seconds = 12
	// cutAt is where the second release takes over, in the middle of a window.
	cutAt = 5
)

func at(offset int64) Cut { return Cut{offset, offset, offset, offset} }

// rightRun returns an input, two releases of which the second adds a store at the cut, and what they should write.
func rightRun() (input []Payment, spans []Span, output []Output) {
	first := release.First()
	second := first.Next()
	store := second.Added[0]
	spans = []Span{
		{Release: first, To: at(cutAt)},
		{Release: second, From: at(cutAt), To: at(seconds), Since: map[string]Cut{store: at(cutAt)}},
	}
	var balance, total release.Tally
	windows := make([]release.Tally, seconds/2)
	for offset := range int64(seconds) {
		writer := min(int(offset/cutAt), 1)
		write := func(step, row string, t release.Tally) {
			output = append(output, Output{Key: release.Key(step, row), Result: release.Result{Tally: t, Release: writer}})
		}
		for partition := range int32(release.InputPartitions) {
			p := release.Payment{ID: int64(len(input) + 1), Account: "a", Shop: "s", Amount: 100 + offset}
			input = append(input, Payment{Payment: p, Partition: partition, Offset: offset, Time: time.Unix(offset, 0)})
			balance = balance.Add(p)
			write(release.Balances, "a", balance)
			windows[offset/2] = windows[offset/2].Add(p)
			if offset >= cutAt {
				total = total.Add(p)
				write(store, "s", total)
			}
		}
		if start := offset - 3; start >= 0 && start%2 == 0 {
			write(release.Sales, release.WindowRow("s", time.Unix(start, 0), first.Window()), windows[start/2])
		}
	}
	return input, spans, output
}

func checkSeries(input []Payment, spans []Span, output []Output) Report {
	a := New(input)
	a.CheckSeries(spans, output)
	return a.Report
}

func TestARightRunPasses(t *testing.T) {
	input, spans, output := rightRun()
	if r := checkSeries(input, spans, output); r.Lost != 0 || r.Duplicated != 0 || r.Checked == 0 {
		t.Errorf("the series: %+v", r)
	}
	a := New(input)
	a.CheckCopy("a copy", spans[1], slices.DeleteFunc(output, func(o Output) bool { return o.Release == 0 }))
	if a.Lost != 0 || a.Duplicated != 0 || a.Checked == 0 {
		t.Errorf("a copy: %+v", a.Report)
	}
}

func TestEveryLostDoubledOrWrongResultIsFound(t *testing.T) {
	input, spans, output := rightRun()
	store := spans[1].Release.Added[0]
	last := of(store, output)[len(of(store, output))-1]
	for i, o := range output {
		if r := checkSeries(input, spans, slices.Insert(slices.Clone(output), i, o)); r.Duplicated == 0 {
			t.Errorf("%+v was doubled unnoticed", o)
		}
		if strings.HasPrefix(o.Key, store) && o != last {
			continue // A table may leave out any update but its last.
		}
		if r := checkSeries(input, spans, slices.Delete(slices.Clone(output), i, i+1)); r.Lost == 0 {
			t.Errorf("%+v was lost unnoticed", o)
		}
		wrong := slices.Clone(output)
		wrong[i].Tally.Sum++
		if r := checkSeries(input, spans, wrong); r.Lost == 0 {
			t.Errorf("%+v was changed unnoticed", o)
		}
	}
}

func TestAResultFromTheWrongSideOfTheCutIsFound(t *testing.T) {
	input, spans, output := rightRun()
	output[0].Release = 1
	if r := checkSeries(input, spans, output); r.Lost != 1 {
		t.Errorf("got %+v", r)
	}
}

func TestASavepointThatLacksAPaymentIsFound(t *testing.T) {
	input, spans, output := rightRun()
	output = slices.DeleteFunc(output, func(o Output) bool { return o.Release == 0 })
	for i, o := range output {
		if strings.HasPrefix(o.Key, release.Balances) {
			output[i].Tally.Count--
			output[i].Tally.Sum -= input[0].Amount
		}
	}
	a := New(input)
	a.CheckCopy("a copy", spans[1], output)
	if a.Lost != 1 {
		t.Errorf("got %+v", a.Report)
	}
}
