package wholetable

import (
	"testing"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/engine/task"
)

// A write-out that an upgrade interrupts must go on at the same row.
func TestAStoredPlaceKeepsItsTableAndRow(t *testing.T) {
	_, numbers := offsetmeta.Decode("AgAAAAAAAAAKAAAAAQAAAAojd3JpdGUtb3V0AAGAAAAAAAc=")
	place := numbers.Value("#write-out")
	if table, rows := place/task.WriteOutPositions, place%task.WriteOutPositions-rowsStart; table != 1 || rows != 7 {
		t.Errorf("the place is after %d rows of table %d, want 7 of table 1", rows, table)
	}
}
