// Package orders says what a whole group is to do besides running freely, and judges from Kafka's facts whether it has.
// It does no I/O. Bounded runs, cut-overs and live savepoints all rest on it.
//
// An [Order] either holds the tasks where they are, or has them run to a bound and drain. An instance keeps the one in
// force on its [Board]. Each task answers with an [Ack] in the metadata of its offsets, which is committed with the work
// that it covers, and so is fenced and survives a kill. [Check] reads the answers.
//
// Draining is a search for a fixed point. Once every topic has been read, a poll takes a digest of all committed offsets
// and numbers. A task that has acted on that poll's watermarks, and has nothing left to do, commits the digest. If that
// released anything, the next digest differs and all answer again. When every task has committed the digest of the
// state that the group is still in, no task can give another any more work.
package orders

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/millrace/millrace/internal/base/record"
)

// Mode is what an order asks of a task.
type Mode int

// The modes.
const (
	// Run asks for nothing, and is not acknowledged.
	Run Mode = iota
	// Hold has a task commit what it has done, with its acknowledgement. It then takes no record, runs no timer and commits nothing.
	Hold
	// HoldInput has a task take no record from a user's topic, and start no work on the wall clock. Unlike a bound, it
	// changes no result: records of internal topics go on only as far as they need not wait for the held ones.
	HoldInput
	// Drain has a task run up to the bound, and finish all that follows from the records before it.
	Drain
)

// Order is what the tasks of an application are to do. It must not change once it is on a [Board].
type Order struct {
	// ID names the operation, and Round one step of it. Orders that differ must differ in one of them.
	ID    string
	Round int
	Mode  Mode
	// Muted says that the application is a shadow. It holds in any mode.
	Muted bool

	// The rest is for Drain.
	Bound Bound
	// AwaitIdle waits until each input that has no record past its bound has been found idle, and so no longer holds time back.
	AwaitIdle bool
	// Close releases all that steps hold for a later event time, as their idle timeouts would.
	Close bool
	// Clocks moves clocks forward, and releases what is then due. See [Align].
	Clocks Clocks
	// Handover says that another application may go on from the bound. Steps that only limit
	// the rate of their results then release all, since what they hold depends on timing.
	Handover bool
}

// Token identifies the order in an [Ack]. It is never zero.
func (o *Order) Token() int64 { return digest(fmt.Appendf(nil, "%d/%s", o.Round, o.ID)) }

// Staged reports whether the order acts on steps that hold results. It does so from upstream to downstream, with a drain after each.
func (o *Order) Staged() bool { return o.Mode == Drain && (o.Close || len(o.Clocks) > 0) }

// digest returns a positive number.
func digest(data []byte) int64 {
	sum := sha256.Sum256(data)
	return int64(binary.BigEndian.Uint64(sum[:])>>1) | 1
}

// Bound holds, for each partition of the users' input topics, the first offset that is not to be processed.
// A partition that it leaves out is read no further.
type Bound map[record.TopicPartition]int64

// NoBound is the bound of a partition that is read to its end, however far that moves, as an internal topic is.
const NoBound = math.MaxInt64
