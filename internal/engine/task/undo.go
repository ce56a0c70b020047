package task

import (
	"slices"

	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/typedstore"
)

// undoLog takes back a failed unit of work: its outputs, its writes to stores, and its
// writes to numbers. It keeps nothing itself, and only marks places in those three logs.
//
// A task normally changes decoded values in place, which cannot be undone. The stores count
// such writes, and after one the only way back is a replay from the last commit in
// write-through mode, where every write goes straight to bytes.
type undoLog struct {
	scope   *typedstore.Scope
	state   *bytestore.State
	output  *outputBuffer
	numbers *numberSet
}

// undoMark is a point to which a task can go back.
type undoMark struct {
	outputs, storeWrites, numberWrites int
	unrecoverableWrites                uint64
}

// begin starts a unit of work. Earlier marks are void from here on.
func (u *undoLog) begin() undoMark {
	u.numbers.journal = u.numbers.journal[:0]
	u.scope.UnreadableRow = nil
	return u.mark()
}

// mark returns the current point, inside a unit of work.
func (u *undoLog) mark() undoMark {
	return undoMark{
		outputs:             u.output.len(),
		storeWrites:         len(u.state.Log()),
		numberWrites:        len(u.numbers.journal),
		unrecoverableWrites: u.scope.UnrecoverableWrites,
	}
}

// rollBack goes back to a mark. If it cannot, it changes nothing and reports false.
func (u *undoLog) rollBack(to undoMark) bool {
	if !u.scope.WriteThrough && u.scope.UnrecoverableWrites != to.unrecoverableWrites {
		return false
	}
	u.output.truncate(to.outputs)
	u.state.Undo(to.storeWrites)
	for _, write := range slices.Backward(u.numbers.journal[to.numberWrites:]) {
		write.number.value = write.old
	}
	u.numbers.journal = u.numbers.journal[:to.numberWrites]
	return true
}
