package pattern

import (
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/window"
)

// Event is a record that a partial match has taken.
type Event struct {
	Stage string
	// Value is a pointer.
	Value any
	Time  int64
}

// Condition is a user's test of a value, which is a pointer. Just one of its fields is set, unless the user's function is nil.
type Condition struct {
	Plain func(value any) bool
	// Related also sees what the partial match has taken.
	Related func(value any, taken []Event) bool
}

// Stage is one element of a pattern.
type Stage struct {
	Name string
	// Adjacent says that its first record must directly follow the last one taken.
	Adjacent bool
	// Least and Most bound how many records it takes. InARow says that none may lie between them.
	Least, Most int
	InARow      bool
	// Accepts has the conditions that its records must all meet.
	Accepts []Condition
	// Forbids has the conditions of each kind of record that must not follow it.
	Forbids [][]Condition

	repeats bool
}

// Spec is a pattern as the user gave it. Its methods return changed copies.
type Spec struct {
	Within      time.Duration
	Bounded     bool
	Overlapping bool

	stages   []Stage
	mistakes []string
}

// Then adds a stage.
func (s Spec) Then(name string, adjacent bool, accepts Condition) Spec {
	stage := Stage{Name: name, Adjacent: adjacent, Least: 1, Most: 1, Accepts: []Condition{accepts}}
	s.stages = append(slices.Clip(s.stages), stage)
	return s
}

// Repeat lets the last stage take several records.
func (s Spec) Repeat(least, most int, inARow bool) Spec {
	return s.changeLast(func(last *Stage) (mistake string) {
		switch {
		case last.repeats:
			return "is repeated twice: call Repeat or RepeatInARow once"
		case len(last.Forbids) > 0:
			return "is repeated after Without: repeat it first"
		case least < 1 || most < least || most > maxHeldIndexes:
			return fmt.Sprintf("takes %d to %d records: use numbers from 1 to %d, the least first", least, most, maxHeldIndexes)
		}
		last.Least = least
		last.Most = most
		last.InARow = inARow
		last.repeats = true
		return ""
	})
}

// Without forbids a kind of record after the last stage.
func (s Spec) Without(forbids Condition) Spec {
	return s.changeLast(func(last *Stage) string {
		last.Forbids = append(slices.Clip(last.Forbids), []Condition{forbids})
		return ""
	})
}

// Where adds a condition to the last stage or, if that has one, to its last Without.
func (s Spec) Where(c Condition) Spec {
	return s.changeLast(func(last *Stage) string {
		conditions := &last.Accepts
		if len(last.Forbids) > 0 {
			last.Forbids = slices.Clone(last.Forbids)
			conditions = &last.Forbids[len(last.Forbids)-1]
		}
		*conditions = append(slices.Clip(*conditions), c)
		return ""
	})
}

func (s Spec) changeLast(change func(last *Stage) (mistake string)) Spec {
	if len(s.stages) == 0 {
		s.mistakes = []string{zeroValue}
		return s
	}
	s.stages = slices.Clone(s.stages)
	last := &s.stages[len(s.stages)-1]
	if mistake := change(last); mistake != "" {
		s.mistakes = append(slices.Clip(s.mistakes), fmt.Sprintf("the stage %q %s", last.Name, mistake))
	}
	return s
}

const zeroValue = "the pattern is a zero value: make it with NewPattern"

// MaxPartialMatches is the option that bounds a key's partial matches.
const MaxPartialMatches operator.Setting[int] = "MaxPartialMatches"

const defaultMaxPartialMatches = 100

// maxHeldIndexes bounds the records that a key's partial matches can refer to, so that its summary fits in a Kafka record.
const maxHeldIndexes = 50_000

// rules is a checked spec.
type rules struct {
	stages      []Stage
	within      int64
	overlapping bool
	maxPartial  int
}

func (s Spec) check(step *operator.Step) *rules {
	r := &rules{stages: s.stages, overlapping: s.Overlapping, maxPartial: defaultMaxPartialMatches}
	if limit, set := MaxPartialMatches.Get(step); set {
		r.maxPartial = limit
	}
	if len(s.stages) == 0 {
		step.Fail(zeroValue)
		return r
	}
	for _, mistake := range s.mistakes {
		step.Fail("%s", mistake)
	}
	if s.Bounded {
		r.within = window.Millis(step, "the time bound", s.Within, time.Millisecond)
	} else {
		step.Fail("the pattern has no time bound, so partial matches would be kept for ever: call Within")
	}
	longest := 0
	for i, stage := range s.stages {
		r.checkStage(step, i)
		longest += stage.Most
	}
	if r.maxPartial < 1 {
		step.Fail("MaxPartialMatches is %d: use at least 1", r.maxPartial)
	} else if r.maxPartial > maxHeldIndexes/longest {
		step.Fail("a key could have %d partial matches of %d records each, and the limit is %d in all: "+
			"lower MaxPartialMatches, or repeat stages less", r.maxPartial, longest, maxHeldIndexes)
	}
	return r
}

func (r *rules) checkStage(step *operator.Step, index int) {
	stage, isLast := r.stages[index], index == len(r.stages)-1
	if slices.ContainsFunc(r.stages[:index], func(other Stage) bool { return other.Name == stage.Name }) {
		step.Fail("two stages are called %q: give each its own name", stage.Name)
	}
	for _, c := range slices.Concat(stage.Accepts, slices.Concat(stage.Forbids...)) {
		if c.Plain == nil && c.Related == nil {
			step.Fail("a function of the stage %q is nil: pass one", stage.Name)
		}
	}
	switch forbids := len(stage.Forbids) > 0; {
	case forbids && !isLast && r.stages[index+1].Adjacent:
		step.Fail("Without comes before Next, which already lets no record between: use Eventually for the stage %q",
			r.stages[index+1].Name)
	case !forbids && isLast && stage.Most > stage.Least:
		step.Fail("the last stage, %q, ends the match with %d records, and so never takes %d: use the same number twice",
			stage.Name, stage.Least, stage.Most)
	}
}
