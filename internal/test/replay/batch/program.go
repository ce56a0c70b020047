// Package batch computes what a topology must give for an input, from the whole input at once.
//
// It is the reference of the harnesses, and so imports nothing of Millrace. It has no tasks, partitions, clocks or commits.
// Where the rule of event time leaves a result open, it names the exception instead of a result: exceptions.go has them all.
//
// Each operator has an [Op], a signature and a function that says what it gives and how it changes
// the timing of its input: a case in compute, or a definition in a file of its own.
// Times and lengths are milliseconds.
package batch

import (
	"fmt"
	"strings"
)

// Op is the kind of a [Step].
type Op string

// The sources. Each reads a topic of its own.
const (
	Stream Op = "Stream"
	Table  Op = "Table"
	// Global is loaded before any other record is sent.
	Global Op = "Global"
)

// The steps on streams. functions.go has the functions that they call.
const (
	// Filter keeps what [Keeps] accepts. It also takes a table.
	Filter Op = "Filter"
	// MapValues applies [Mapped]. It also takes a table.
	MapValues Op = "MapValues"
	// FlatMapValues applies [Spread].
	FlatMapValues Op = "FlatMapValues"
	// Branch is branch N, 0 or 1, of [BranchOf].
	Branch Op = "Branch"
	Merge  Op = "Merge"
	// Rekey applies [NewKey], through the operator that Via names.
	Rekey Op = "Rekey"
	// Repartition goes through a topic of N partitions or, if N is zero, of as many as before.
	Repartition Op = "Repartition"
	// Shift adds Size to each record's time.
	Shift Op = "Shift"
	// Jitter adds from Size to Size+After to each record's time, by [Step.ShiftOf], and declares those bounds.
	Jitter Op = "Jitter"
	// Async applies [Mapped] in a slow call.
	Async Op = "Async"
	// Deduplicate keeps the first record of each key and value modulo N, within Size.
	Deduplicate Op = "Deduplicate"
	// Timers sums each key's values for each period of Size, and forwards the sum from a timer set Grace after the period.
	Timers  Op = "Timers"
	ToTable Op = "ToTable"
	// Aggregate folds one stream, or cogroups two with the second's values [Mapped].
	Aggregate Op = "Aggregate"
	// JoinStreams pairs a left record with the right ones from Size before it to After after it.
	JoinStreams Op = "JoinStreams"
	// JoinTable has a JoinGrace if Grace is not zero.
	JoinTable Op = "JoinTable"
	// JoinGlobal looks up the row of [Reference].
	JoinGlobal Op = "JoinGlobal"
)

// The steps on tables.
const (
	Materialize Op = "Materialize"
	// Regroup folds the rows by [NewKey], and leaves out the groups that come to zero.
	Regroup Op = "Regroup"
	// Suppress waits for Size. It also takes a windowed table.
	Suppress   Op = "Suppress"
	JoinTables Op = "JoinTables"
	// JoinForeign joins each row with that of [Reference].
	JoinForeign Op = "JoinForeign"
	// ToStream leaves out tombstones. For a windowed table it gives the plain key, and [Paired] of the value and the window's start.
	ToStream Op = "ToStream"
)

// Fold is the function of an aggregate. All are commutative, since the rule makes an exception of those that are not.
type Fold string

// The folds.
const (
	Count Fold = "count"
	// Reduce is the sum of the values.
	Reduce Fold = "reduce"
	// Sum is the sum of the values too, through Aggregate.
	Sum Fold = "sum"
)

// Window is a kind of window, of a step's Size.
type Window string

// The windows.
const (
	Tumbling Window = "tumbling"
	// Hopping windows start every After.
	Hopping Window = "hopping"
	Sliding Window = "sliding"
	Session Window = "session"
)

// Join says which sides give a result without a partner.
type Join string

// The joins.
const (
	Inner Join = "inner"
	Left  Join = "left"
	Outer Join = "outer"
)

// Forever is a history that no input outlasts.
const Forever int64 = 1000 * 24 * 3600 * 1000

// Step is one operator. Its [Op] says what N, Size and After mean.
type Step struct {
	Op Op
	// In holds the indexes of the steps that it reads, which come before it.
	In []int `json:",omitempty"`
	// Name is set only to share it with another step.
	Name string `json:",omitempty"`

	Fold   Fold   `json:",omitempty"`
	Window Window `json:",omitempty"`
	Join   Join   `json:",omitempty"`
	// Via chooses among operators that give the same results.
	Via string `json:",omitempty"`

	N     int64 `json:",omitempty"`
	Size  int64 `json:",omitempty"`
	After int64 `json:",omitempty"`
	Grace int64 `json:",omitempty"`

	// History makes a table versioned, and TTL expires its rows by event time.
	History int64 `json:",omitempty"`
	TTL     int64 `json:",omitempty"`

	// Final is FinalResults, and Every is EmitEveryUpdate.
	Final   bool `json:",omitempty"`
	Every   bool `json:",omitempty"`
	Combine bool `json:",omitempty"`
}

// String writes the step as a call, with the settings that it has.
func (s Step) String() string {
	var parts []string
	for _, in := range s.In {
		parts = append(parts, fmt.Sprint("#", in))
	}
	for _, setting := range []struct {
		has  bool
		text string
	}{
		{s.Name != "", "name=" + s.Name},
		{s.Via != "", "via=" + s.Via},
		{s.Join != "", string(s.Join)},
		{s.Fold != "", string(s.Fold)},
		{s.Window != "", string(s.Window)},
		{s.N != 0, fmt.Sprint("n=", s.N)},
		{s.Size != 0, fmt.Sprint("size=", s.Size)},
		{s.After != 0, fmt.Sprint("after=", s.After)},
		{s.Grace != 0, fmt.Sprint("grace=", s.Grace)},
		{s.History == Forever, "versioned"},
		{s.History != 0 && s.History != Forever, fmt.Sprint("history=", s.History)},
		{s.TTL != 0, fmt.Sprint("ttl=", s.TTL)},
		{s.Final, "final"},
		{s.Every, "every"},
		{s.Combine, "combine"},
	} {
		if setting.has {
			parts = append(parts, setting.text)
		}
	}
	return fmt.Sprintf("%s(%s)", s.Op, strings.Join(parts, ", "))
}

// Record is a record of a stream or a change of a table. A window's key is that of [WindowKey].
type Record struct {
	Key     string
	Value   int64
	Time    int64
	Deleted bool `json:",omitempty"`
}

// String writes the record as key=value@time.
func (r Record) String() string {
	if r.Deleted {
		return fmt.Sprintf("%s=null@%d", r.Key, r.Time)
	}
	return fmt.Sprintf("%s=%d@%d", r.Key, r.Value, r.Time)
}

// Input is a record for the topic of the source step with the index Source.
type Input struct {
	Source int
	Record
}

// Program is a topology and its input, in the order in which a live run sends it.
type Program struct {
	Steps []Step
	Input []Input
	// Unordered keeps that order only within each partition: any partition of any topic may be far ahead of any other.
	Unordered bool `json:"-"`
}

// String writes a line for each step, and one for the input.
func (p Program) String() string {
	var text strings.Builder
	for i, s := range p.Steps {
		fmt.Fprintf(&text, "  #%d = %v\n", i, s)
	}
	text.WriteString("  input:")
	for _, in := range p.Input {
		fmt.Fprintf(&text, " #%d:%v", in.Source, in.Record)
	}
	return text.String()
}

// WindowKey names a key's window.
func WindowKey(key string, start, end int64) string { return fmt.Sprintf("%s[%d,%d]", key, start, end) }
