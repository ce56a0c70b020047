package streams

import "github.com/millrace/millrace/internal/task"

// Counts is what an application or a test driver has committed since it started.
// It has these fields:
//
//	Processed  the number of input records, those of repartition topics included
//	Dropped    a []Drop, sorted by step
//	Pending    a []Pending, sorted by step
type Counts = task.Totals

// Drop is the Count of records that one Step let go for one Reason, of those
// that docs/monitoring.md lists. Its method DeadLettered reports whether they went to a
// dead-letter topic.
type Drop = task.Drop

// Pending is the Count of results that one Step holds until event time moves on.
type Pending = task.Pending
