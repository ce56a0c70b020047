package audit

import (
	"fmt"
	"maps"
	"slices"

	"github.com/millrace/millrace/internal/test/replay/batch"
)

// Report is the result of a check.
type Report struct {
	// Records is the number of input records.
	Records int
	// Lost and Duplicated count records. A result with a wrong value is one of each, unless it is a count.
	// One mistake shows in several steps, so each is the figure of the step in which it is worst.
	Lost, Duplicated int64
	// Findings has a line for each step or changelog that is wrong.
	Findings []string
}

func (r *Report) add(what string, t tally) {
	if t.finding == "" {
		return
	}
	r.Lost = max(r.Lost, t.lost)
	r.Duplicated = max(r.Duplicated, t.duplicated)
	r.Findings = append(r.Findings, fmt.Sprintf("%s: %d lost, %d duplicated: %s", what, t.lost, t.duplicated, t.finding))
}

// tally counts the mistakes of one step, and describes the first.
type tally struct {
	lost, duplicated int64
	finding          string
}

func (t *tally) note(lost, duplicated int64, format string, args ...any) {
	t.lost += lost
	t.duplicated += duplicated
	if t.finding == "" {
		t.finding = fmt.Sprintf(format, args...)
	}
}

// compare takes each step's records, in their order within each key.
func compare(subject Subject, expected batch.Expected, got [][]batch.Record) (report Report) {
	for i, step := range subject.Steps {
		want := expected.Outputs[i]
		what := fmt.Sprintf("step #%d, %v", i, step)
		switch {
		case i < subject.Compared:
			report.add(what, compareStep(step, want, got[i]))
		case i >= subject.FirstAdded && counts(step):
			report.add(what, compareAtMost(want.Rows, got[i]))
		default:
			continue
		}
		if counts(step) {
			report.add(what, checkGrowth(got[i]))
		}
	}
	return report
}

// counts reports whether each of a step's results must be a higher count than the last of its key.
func counts(s batch.Step) bool {
	return s.Op == batch.Aggregate && s.Fold == batch.Count && s.TTL == 0 && (s.Window == "" || s.Window == batch.Tumbling)
}

// compareStep leaves the verdict to the batch computation, and counts what is wrong.
func compareStep(step batch.Step, want batch.Output, got []batch.Record) (t tally) {
	difference := want.Differs(got)
	switch {
	case difference == "":
		return t
	case want.Exact && !counts(step):
		t = compareRecords(want.Records, got)
	default:
		t = compareRows(step, want.Rows, got)
	}
	// What no count shows, such as a wrong time, still fails the run.
	if t.lost+t.duplicated == 0 && (!counts(step) || checkGrowth(got).duplicated == 0) {
		t.lost = 1
	}
	t.finding = difference
	return t
}

func compareRecords(want, got []batch.Record) (t tally) {
	surplus := map[batch.Record]int64{}
	for _, r := range got {
		surplus[r]++
	}
	for _, r := range want {
		surplus[r]--
	}
	for _, count := range surplus {
		t.lost += max(-count, 0)
		t.duplicated += max(count, 0)
	}
	return t
}

func lastRows(changes []batch.Record) map[string]int64 {
	rows := map[string]int64{}
	for _, c := range changes {
		rows[c.Key] = c.Value
		if c.Deleted {
			delete(rows, c.Key)
		}
	}
	return rows
}

func compareRows(step batch.Step, want map[string]int64, changes []batch.Record) (t tally) {
	got := lastRows(changes)
	keys := maps.Clone(got)
	maps.Copy(keys, want)
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		wanted, isWanted := want[key]
		value, isThere := got[key]
		switch {
		case isWanted == isThere && wanted == value:
		case counts(step) && wanted != value:
			t.note(max(wanted-value, 0), max(value-wanted, 0), "%s has the count %d, and should have %d", key, value, wanted)
		case !isThere:
			t.note(1, 0, "%s is missing", key)
		case !isWanted:
			t.note(0, 1, "%s is %d, and should not be there", key, value)
		default:
			t.note(1, 1, "%s is %d, and should be %d", key, value, wanted)
		}
	}
	return t
}

// compareAtMost is for counts that may have missed input.
func compareAtMost(want map[string]int64, changes []batch.Record) (t tally) {
	got := lastRows(changes)
	for _, key := range slices.Sorted(maps.Keys(got)) {
		if got[key] > want[key] {
			t.note(0, got[key]-want[key], "%s has the count %d, and can have at most %d", key, got[key], want[key])
		}
	}
	return t
}

// checkGrowth finds a count that comes twice or goes back, which a table's last rows do not show.
func checkGrowth(changes []batch.Record) (t tally) {
	last := map[string]int64{}
	for _, c := range changes {
		if c.Value <= last[c.Key] {
			t.note(0, 1, "%v comes after the count %d", c, last[c.Key])
		}
		last[c.Key] = c.Value
	}
	return t
}
