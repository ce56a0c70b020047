package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/test/replay/batch"
)

// The application's id and its outputs.
const (
	App     = "chaos"
	results = "results"
	// A changed topology can be rolled back at any time only if its added steps share no output with the others.
	addedResults = "added-results"
)

// Program is what the auditor needs of a replay.Continuous.
type Program interface {
	InputTopic(step int) string
	Expected([]batch.Input) (batch.Expected, error)
	GlobalSentinels() []batch.Input
	Waves() int
	Sentinels(wave int, end int64) []batch.Input
	IsSentinel(key string) bool
}

// Subject is the application that is audited.
type Subject struct {
	Program    Program
	Steps      []batch.Step
	Partitions int
	// Compared is the number of steps, from the first, that must give what the batch computation does.
	Compared int
	// FirstAdded is the first of the steps that only some instances have. They miss input, but must not count any twice.
	FirstAdded int
}

// ResultsTopic names the topic that a step writes.
func (s Subject) ResultsTopic(step int) string {
	if step >= s.FirstAdded {
		return addedResults
	}
	return results
}

// sources returns the steps that read a topic, and are of one of the given kinds if there are any.
func (s Subject) sources(ops ...batch.Op) (steps []int) {
	for i, step := range s.Steps {
		if len(step.In) == 0 && (len(ops) == 0 || slices.Contains(ops, step.Op)) {
			steps = append(steps, i)
		}
	}
	return steps
}

func (s Subject) inputTopics(ops ...batch.Op) (topics []string) {
	for _, source := range s.sources(ops...) {
		topics = append(topics, s.Program.InputTopic(source))
	}
	return topics
}

// internalPrefix starts the names of a step's internal topics.
func (s Subject) internalPrefix(step int) string {
	return App + "-" + cmp.Or(s.Steps[step].Name, fmt.Sprint("s", step)) + "-"
}

// isAdded reports whether an internal topic is one that only some instances read.
func (s Subject) isAdded(topic string) bool {
	for step := s.FirstAdded; step < len(s.Steps); step++ {
		if strings.HasPrefix(topic, s.internalPrefix(step)) {
			return true
		}
	}
	return false
}

// plainTables returns the steps whose changelogs hold just their rows. The first is the ledger's balances.
func (s Subject) plainTables() (steps []int) {
	for i, step := range s.Steps[:s.Compared] {
		stored := step.Op == batch.Aggregate || step.Op == batch.ToTable || step.Op == batch.Materialize
		if stored && step.Window == "" && step.History == 0 && step.TTL == 0 {
			steps = append(steps, i)
		}
	}
	return steps
}

func (s Subject) changelog(step int) string { return s.internalPrefix(step) + "changelog" }
