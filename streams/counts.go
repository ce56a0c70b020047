package streams

import "github.com/millrace/millrace/internal/engine/taskstats"

// Counts is what an application or a test driver has committed since it started.
// It has these fields:
//
//	Processed   the number of input records, those of repartition topics included
//	Dropped     a []Drop, sorted by step
//	Pending     a []Pending, sorted by step
//	Muted       a map[string]int64: for each output, the records that a [Shadow] has kept from it
//	WrittenOut  a map[string]int64: for each table, the rows and tombstones that a cut-over has had written out
type Counts = taskstats.Totals

// Drop counts the records that one step let go for one reason. It has these fields:
//
//	Step          the step's kind, and its name or its file and line
//	Reason        one of those that docs/reference/metrics.md lists
//	DeadLettered  whether they went to a dead-letter topic
//	Count         how many
type Drop = taskstats.Drop

// Pending is the Count of results that one Step holds until event time moves on.
type Pending = taskstats.Pending
