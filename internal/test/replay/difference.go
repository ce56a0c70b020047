package replay

import (
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/test/replay/batch"
	"github.com/millrace/millrace/streams"
)

// Difference is how a run departs from the batch computation.
type Difference struct {
	// Step is the first step whose output is wrong, or -1 if none is.
	Step int
	// Results says what is wrong with that output.
	Results string
	// Want and Got are that output in full.
	Want string
	Got  []batch.Record
	// Hint may say what makes it hard to get right.
	Hint string
	// Late lists the records that steps counted as late.
	Late []string
	// Err is why the run failed, if it did.
	Err error
	// Schedule is what the run did, in order.
	Schedule []string
}

// String writes what is wrong on one line.
func (d *Difference) String() string {
	var parts []string
	if d.Err != nil {
		parts = append(parts, "the run failed: "+d.Err.Error())
	}
	if d.Step >= 0 {
		parts = append(parts, fmt.Sprintf("step #%d, %s", d.Step, d.Results))
	}
	if d.Hint != "" {
		parts = append(parts, d.Hint)
	}
	return strings.Join(append(parts, d.Late...), "; ")
}

// Details writes the schedule and both outputs as well, on several lines.
func (d *Difference) Details() string {
	text := "  schedule: " + strings.Join(d.Schedule, ", ")
	if d.Step >= 0 {
		text += fmt.Sprintf("\n  want #%d: %s\n  got  #%[1]d: %[3]v", d.Step, d.Want, d.Got)
	}
	return fmt.Sprintf("%s\n  differs: %v", text, d)
}

// lateReasons are the reasons for a drop that the rule forbids.
var lateReasons = []string{
	"late", "late for some of its windows", "late for some of its partners", "older than the table's history",
	"older than the store's retention", "too old to check for duplicates",
}

// compare returns nil if each step's records are as expected and none was late.
func compare(expected batch.Expected, got [][]batch.Record, counts streams.Counts) *Difference {
	d := &Difference{Step: -1}
	for i, output := range expected.Outputs {
		d.Results = output.Differs(got[i])
		if d.Results != "" {
			d.Step = i
			d.Want = output.String()
			d.Got = got[i]
			d.Hint = output.Hint
			break
		}
	}
	for _, drop := range counts.Dropped {
		if drop.Count > 0 && slices.Contains(lateReasons, drop.Reason) {
			d.Late = append(d.Late, fmt.Sprintf("%s counted %d as %q", drop.Step, drop.Count, drop.Reason))
		}
	}
	if d.Step < 0 && len(d.Late) == 0 {
		return nil
	}
	return d
}
