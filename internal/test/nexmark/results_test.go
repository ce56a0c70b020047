package nexmark

import (
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
)

func TestMillraceGetsItsMedianRunAndFlinkItsBest(t *testing.T) {
	h := &Harness{Events: 1200 - 3*partitions, Progress: io.Discard}
	ours := h.summarize("q5", Millrace, []sample{took("", 1), took("", 4), took("", 2)}, nil)
	if ours.PerCPU != 600 || ours.PeakMiB != 200 || !ours.Verified {
		t.Errorf("got %+v", ours)
	}
	theirs := h.summarize("q5", Flink, []sample{took(Heap, 6), took(RocksDB, 4), took(RocksDB, 3)}, nil)
	if theirs.PerCPU != 400 || theirs.PeakMiB != 300 || theirs.Backend != RocksDB || !reflect.DeepEqual(theirs.Runs, []float64{300, 400}) {
		t.Errorf("got %+v", theirs)
	}
	if failed := h.summarize("q5", Flink, nil, errors.New("wrong")); failed.Verified || failed.Error != "wrong" {
		t.Errorf("got %+v", failed)
	}
}

func result(query, system string, perCPU, peakMiB float64) Result {
	return Result{Query: query, System: system, PerCPU: perCPU, PeakMiB: peakMiB, Verified: true}
}

func TestSavingReplacesOnlyTheSameQueryAndSystem(t *testing.T) {
	dir := t.TempDir()
	_, err := Save(dir, []Result{result("q10", Flink, 1, 1), result("q10", Millrace, 2, 2), result("q2", Flink, 3, 3)})
	must(t, err)
	all, err := Save(dir, []Result{result("q10", Millrace, 4, 4)})
	must(t, err)
	want := []Result{result("q2", Flink, 3, 3), result("q10", Millrace, 4, 4), result("q10", Flink, 1, 1)}
	if !reflect.DeepEqual(all, want) {
		t.Errorf("got %+v, want %+v", all, want)
	}
}

func TestTheMeansCoverOnlyWhatBothRanRightly(t *testing.T) {
	larger := result("q4", Flink, 1000, 100)
	larger.Events = 5
	var table strings.Builder
	WriteTable(&table, []Result{
		result("q0", Millrace, 8000, 100), result("q0", Flink, 1000, 200),
		result("q1", Millrace, 1000, 100), result("q1", Flink, 2000, 800),
		result("q3", Millrace, 9000, 100), {Query: "q3", System: Flink},
		result("q4", Millrace, 9000, 100), larger,
		result("q6", Millrace, 9000, 100),
	})
	for _, want := range []string{
		"| q0 | 8 | 1 | 8.00 | none | 100 and 200 |", "| q3 | 9 | failed |  |", "| q6 | 9 | cannot run |", "Flink cannot run q6",
		"q4 read different numbers", "| Geometric mean of 2 ratios | | | 2.00 | | 0.25 |", "The least ratio is 0.50, on q1.",
	} {
		if !strings.Contains(table.String(), want) {
			t.Errorf("%q is not in:\n%s", want, &table)
		}
	}
}
