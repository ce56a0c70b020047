package eventtime_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/streams"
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

// The order waits in a final window upstream. Its row is replaced meanwhile, for far longer than the table's history.
func TestAVersionedTableKeepsTheRowsOfRecordsThatAQuietTaskHolds(t *testing.T) {
	s := scenario{partitions: 1}
	s.steps = func(b *streams.Builder, orders, prices streams.Topic[string, string]) streams.Stream[string, int64] {
		counts := b.Stream(orders).GroupByKey().WindowedBy(streams.TumblingWindows(time.Hour)).Count("counts", streams.FinalResults())
		byKey := counts.Map(func(w streams.Windowed[string], _ int64) (string, string) { return w.Key, "order" })
		history := b.Table("prices", prices, streams.Versioned(time.Minute))
		return byKey.LeftJoinTable("priced", history, matched, streams.ValueSerde(textSerde))
	}
	d := testutil.NewDriver(t, s.topology(t, "left", "right", "out"))
	d.PipeRecords(text("right"), at("tea", "price", 0))
	d.PipeRecords(text("left"), at("tea", "order", time.Minute))
	d.Advance(time.Minute)
	d.PipeRecords(text("right"), at("tea", "price", 10*time.Minute), at("tea", "price", 50*time.Minute))
	d.Advance(time.Minute)
	d.PipeRecords(text("left"), at("coffee", "order", 2*time.Hour))
	apptest.Equal(t, results(t, d), map[string]int64{"tea": 1})
}

// One writer of the repartition topic runs ahead while the user's topic is empty. The other then catches up, as a record arrives there.
func TestARecordThatWaitsToBeMergedHoldsTheClockBack(t *testing.T) {
	slow, fast := keyIn(0, 2), keyIn(1, 2)
	s := scenario{partitions: 2}
	s.steps = func(b *streams.Builder, direct, rekeyed streams.Topic[string, string]) streams.Stream[string, int64] {
		return hourly(b.Stream(direct).Merge(b.Stream(rekeyed).SelectKey(byValue).Repartition("by-value")))
	}
	d := testutil.NewDriver(t, s.topology(t, "left", "right", "out"), testutil.Partitions(2))
	d.PipeRecords(text("right"), at(fast, slow, 2*time.Hour))
	d.Queue(text("left"), at(slow, "sale", 10*time.Minute))
	d.Queue(text("right"), at(slow, fast, 90*time.Minute))
	d.Commit()
	apptest.Equal(t, total(results(t, d)), 3)
}
