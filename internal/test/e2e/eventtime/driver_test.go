package eventtime_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/testutil"
)

// backlog processes all of a scenario's input at once, with shuffled tasks.
func backlog(t *testing.T, s scenario, commitEvery int) *testutil.Driver {
	t.Helper()
	d := testutil.NewDriver(t, s.topology(t, "left", "right", "out"),
		testutil.Partitions(s.partitions), testutil.ShuffleTasks(1), testutil.CommitEvery(commitEvery))
	d.Queue(text("left"), s.left...)
	if len(s.right) > 0 {
		d.Queue(text("right"), s.right...)
	}
	d.Commit()
	return d
}

// results returns each key's last number, and fails the test if any record was dropped.
func results(t *testing.T, d *testutil.Driver) map[string]int64 {
	t.Helper()
	if dropped(d.Counts()) > 0 {
		t.Errorf("records were dropped: %+v", d.Counts().Dropped)
	}
	last := map[string]int64{}
	for _, r := range d.Read(numbers("out")) {
		last[r.Key] = r.Value
	}
	return last
}

func TestABacklogOfOrdersWaitsForARekeyedTable(t *testing.T) {
	d := backlog(t, rekeyedCustomers(), 1000)
	d.Advance(time.Second)
	apptest.Equal(t, total(results(t, d)), 100)
}

func TestAForeignKeyJoinMakesNoRowLate(t *testing.T) {
	d := backlog(t, foreignKeyRows(), 50)
	d.Advance(time.Second)
	apptest.Equal(t, total(results(t, d)), 3000)
}

func TestAnUnpaidOrderIsCountedInItsOwnTask(t *testing.T) {
	d := backlog(t, unpaidOrder(), 1)
	apptest.Equal(t, results(t, d), map[string]int64{"unpaid 0s": 1, "paid 2m0s": 1, "later 20m0s": 1})
}

func TestOneBusyKeyClosesTheWindowsOfQuietKeys(t *testing.T) {
	for _, partitions := range []int{1, 4} {
		t.Run(fmt.Sprint(partitions, " partitions"), func(t *testing.T) {
			d := backlog(t, quietKeys(partitions), 1)
			for round := range 30 {
				d.PipeRecords(text("left"), busyRound(round, partitions)...)
				d.Advance(100 * time.Millisecond)
			}
			apptest.Equal(t, total(results(t, d)), 8)
		})
	}
}

func TestAConstantShiftMakesNoRecordLateAndLetsWindowsClose(t *testing.T) {
	for _, by := range []time.Duration{-time.Hour, time.Hour} {
		t.Run(by.String(), func(t *testing.T) {
			d := backlog(t, shiftedRecords(by), 20)
			d.Advance(time.Second)
			apptest.Equal(t, total(results(t, d)), 1800)
		})
	}
}
