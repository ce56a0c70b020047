// Package replay checks that results depend on the input alone.
//
// It composes random topologies, runs each in several ways, and compares every step's output with what package batch computes.
// It uses only the public API. `make replay-check` and the package's own tests call it.
//
// To add an operator, write two files named op_NAME.go, each with an init function that calls define:
//  1. In package batch: its Op, the shapes that it reads, and what it must give.
//  2. Here: how its settings are drawn, and its call in the DSL.
package replay

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/millrace/millrace/internal/test/replay/batch"
)

// Feed is how input is sent.
type Feed string

// The feeds.
const (
	// Live sends each record when all before it have been processed.
	Live Feed = "live"
	// Backlog sends all records before any is processed.
	Backlog Feed = "backlog"
	// Bursts sends a few records at a time.
	Bursts Feed = "bursts"
	// Skewed is Bursts with some partition numbers far ahead of others. The wall clock stands still, so none goes idle.
	Skewed Feed = "skewed"
	// SkewedTopics is Skewed with some topics ahead of others too. It runs only when asked for, since it makes records late
	// in a task that goes by the newest timestamp of several input topics, as Kafka Streams does.
	SkewedTopics Feed = "skewed-topics"
)

var allFeeds = []Feed{Live, Backlog, Bursts, Skewed, SkewedTopics}

func (f Feed) skews() bool { return f == Skewed || f == SkewedTopics }

// maxPartitions is the most partitions of a source.
const maxPartitions = 7

// Settings are all that may differ between runs without changing the results.
type Settings struct {
	Feed       Feed
	Partitions int
	Ending     Ending
	// CommitEvery is the number of records between a task's commits.
	CommitEvery int
	// Seed decides the order of tasks, and when each fault happens.
	Seed uint64
	// Commits commits every task now and then, whatever CommitEvery says.
	Commits bool
	// Shuffle runs tasks in a random order.
	Shuffle bool
	// Restarts loses uncommitted work and all stores now and then, both between records and amid them.
	Restarts bool
	// Pauses lets the wall clock run between records now and then, so that partitions go idle.
	Pauses bool
	// OnDisk keeps state in Pebble, with no cache between commits.
	OnDisk bool
}

// Case is one run of a program.
type Case struct {
	batch.Program
	Settings
}

// String writes the case for a reader. Its JSON is what can be run again.
func (c Case) String() string {
	text := fmt.Sprintf("%v\n  run: %s, %d partitions, commit every %d, ending %s",
		c.Program, c.Feed, c.Partitions, c.CommitEvery, c.Ending)
	for _, setting := range []struct {
		has  bool
		name string
	}{{c.Commits, "random commits"}, {c.Shuffle, "shuffled"}, {c.Restarts, "restarts"}, {c.Pauses, "pauses"}, {c.OnDisk, "on disk"}} {
		if setting.has {
			text += ", " + setting.name
		}
	}
	return fmt.Sprint(text, ", seed ", c.Seed)
}

// expected returns what the case must give. Its error is for a case of which the rule says nothing.
func (c Case) expected() (batch.Expected, error) {
	c.Unordered = c.Feed.skews()
	expected, err := batch.Evaluate(c.Program)
	switch {
	case err != nil:
		return expected, err
	case len(c.Steps) == 0 || c.Partitions < 1 || sentinelMarks[c.Ending] == 0 || !slices.Contains(allFeeds, c.Feed):
		return expected, fmt.Errorf("a case needs a step, a partition, and a known feed and ending, and has %+v", c.Settings)
	case c.Pauses && !expected.Pauses, c.Feed.skews() && (c.Pauses || !expected.Skew):
		return expected, errors.New("the rule does not cover this way to send the program's input")
	}
	for i, keeps := range unfinished(c.Steps, c.Ending) {
		if keeps {
			expected.Outputs[i] = batch.Output{Open: "no sentinel may reach the step"}
		}
	}
	return expected, nil
}

// Cases returns ways to run a program. The first is live, and the second a backlog.
func Cases(p batch.Program, expected batch.Expected, count int, rng *rand.Rand) []Case {
	feeds := []Feed{Live, Backlog, Bursts, Backlog}
	if expected.Skew {
		feeds[3] = Skewed
	}
	var cases []Case
	for i := range count {
		s := Settings{
			Feed:        feeds[i%len(feeds)],
			Partitions:  1 + rng.IntN(maxPartitions),
			Ending:      pick(rng, EveryKey, OneKey),
			CommitEvery: pick(rng, 1, 1, 2, 3, 7, 20, 1000),
			Seed:        rng.Uint64N(1 << 32),
			Commits:     rng.IntN(4) > 0,
			Shuffle:     rng.IntN(8) > 0,
			Restarts:    rng.IntN(2) == 0,
			OnDisk:      rng.IntN(12) == 0,
		}
		s.Pauses = expected.Pauses && (s.Feed == Live || s.Feed == Bursts) && rng.IntN(2) == 0
		cases = append(cases, Case{p, s})
	}
	return cases
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

// features names what a program uses: each operator, each with its variant, and the options.
func features(p batch.Program, expected batch.Expected) []string {
	var used []string
	for i, s := range p.Steps {
		variant := cmp.Or(string(s.Join), string(s.Window), s.Via)
		for feature, has := range map[string]bool{
			string(s.Op): true, string(s.Op) + "-" + variant: variant != "",
			"FinalResults": s.Final, "Cogroup": s.Op == batch.Aggregate && len(s.In) == 2, "Combine": s.Combine, "TTL": s.TTL > 0,
			"Versioned": s.History > 0, "EmitEveryUpdate": s.Every, "JoinGrace": s.Op == batch.JoinTable && s.Grace > 0,
			"shared-name": s.Name != "", "held-rows": expected.Outputs[i].Hint != "", "open-step": expected.Outputs[i].Open != "",
			fmt.Sprint("depth-", expected.Outputs[i].Depth): true,
		} {
			if has {
				used = append(used, feature)
			}
		}
	}
	if !slices.IsSortedFunc(p.Input, func(a, b batch.Input) int { return cmp.Compare(a.Time, b.Time) }) {
		used = append(used, "disorder")
	}
	slices.Sort(used)
	return slices.Compact(used)
}
