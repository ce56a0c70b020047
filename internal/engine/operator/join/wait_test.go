package join_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

type text = streams.Record[string, string]

var orders, customers, joined = textTopic("orders"), textTopic("customers"), textTopic("joined")

const givenUp = "no row within the wait"

func textTopic(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

func at(millis int, key, value string) text {
	return text{Key: key, Value: value, Time: time.UnixMilli(int64(millis)).UTC(), NullValue: value == "deleted"}
}

func customerTable(b *streams.Builder) streams.Table[string, string] {
	return b.Table("customers", customers, streams.Versioned(time.Second))
}

func pair(_ context.Context, _, order string, customer streams.Optional[string]) (string, error) {
	if order == "bad" {
		return "", errors.New("refused")
	}
	return order + "+" + customer.Or("none"), nil
}

func start(t testing.TB, b *streams.Builder, options ...testutil.DriverOption) *testutil.Driver {
	t.Helper()
	topology, err := b.Build()
	apptest.Must(t, err)
	return testutil.NewDriver(t, topology, options...)
}

// leftJoin waits for 100 ms, unless the options say otherwise.
func leftJoin(b *streams.Builder, options ...streams.StepOption) *streams.Builder {
	options = append([]streams.StepOption{streams.JoinWait(100 * time.Millisecond)}, options...)
	b.Stream(orders).TryLeftJoinTable("j", customerTable(b), pair, options...).To(joined)
	return b
}

func wantJoined(t *testing.T, d *testutil.Driver, want ...string) {
	t.Helper()
	var got []string
	for _, r := range d.Read(joined) {
		got = append(got, fmt.Sprint(r.Value, "@", r.Time.UnixMilli()))
	}
	apptest.Equal(t, got, want)
}

func TestARecordLeavesAsSoonAsItsRowComes(t *testing.T) {
	d := start(t, leftJoin(streams.NewBuilder()))
	d.PipeRecords(customers, at(1, "known", "K"))
	early := at(10, "a", "o1")
	early.Headers = []serde.Header{{Key: "null"}, {Key: "h", Value: []byte("v")}}
	d.PipeRecords(orders, early, at(11, "known", "o2"))
	wantJoined(t, d, "o2+K@11")
	d.Restart()
	d.PipeRecords(orders, at(12, "a", "o3"))
	apptest.Equal(t, d.Counts().Pending, []streams.Pending{{Step: "stream-table-left-join j", Count: 2}})
	d.PipeRecords(customers, at(20, "a", "deleted"), at(110, "a", "A1"), at(111, "a", "A2"))
	early.Value = "o1+A1"
	apptest.Equal(t, d.Read(joined), []text{early, at(12, "a", "o3+A1")})
	apptest.Equal(t, d.Dropped(givenUp), 0)
}

func TestTheWaitEndsByTheTimeOfEitherSide(t *testing.T) {
	d := start(t, leftJoin(streams.NewBuilder()))
	d.PipeRecords(orders, at(10, "a", "o1"), at(110, "b", "o2"))
	wantJoined(t, d)
	d.PipeRecords(orders, at(111, "b", "o3"))
	wantJoined(t, d, "o1+none@10")
	d.PipeRecords(customers, at(211, "b", "B"))
	wantJoined(t, d, "o2+none@110", "o3+B@111")
	apptest.Equal(t, d.Dropped(givenUp), 2)
}

func TestAnInnerJoinCountsWhatItGivesUp(t *testing.T) {
	b := streams.NewBuilder()
	active := customerTable(b).Filter(func(_, name string) bool { return name != "draft" })
	b.Stream(orders).JoinTable("j", active, func(o, c string) string { return o + "+" + c }, streams.JoinWait(time.Second)).To(joined)
	d := start(t, b)
	d.PipeRecords(orders, at(10, "a", "o1"), at(10, "b", "o2"))
	d.PipeRecords(customers, at(20, "a", "draft"), at(20, "b", "draft"), at(30, "a", "A"), at(1011, "b", "B"))
	wantJoined(t, d, "o1+A@10")
	apptest.Equal(t, d.Counts().Dropped, []streams.Drop{{Step: "stream-table-join j", Reason: givenUp, Count: 1}})
}

func TestARecordThatArrivesAfterItsRowsFindsTheFirst(t *testing.T) {
	d := start(t, leftJoin(streams.NewBuilder()))
	d.PipeRecords(customers, at(200, "a", "A1"), at(210, "a", "A2"))
	d.PipeRecords(orders, at(99, "a", "o1"), at(100, "a", "o2"))
	wantJoined(t, d, "o1+none@99", "o2+A1@100")
}

func TestGraceLetsAnEarlierVersionArrive(t *testing.T) {
	d := start(t, leftJoin(streams.NewBuilder(), streams.JoinGrace(20*time.Millisecond)))
	d.PipeRecords(orders, at(10, "a", "o1"))
	d.PipeRecords(customers, at(50, "a", "A2"), at(40, "a", "A1"), at(59, "b", "B"))
	wantJoined(t, d)
	d.PipeRecords(customers, at(60, "b", "B"))
	wantJoined(t, d, "o1+A1@10")
}

func TestAnIdleTimeoutEndsOnlyTheWaitsThatHaveBegun(t *testing.T) {
	d := start(t, leftJoin(streams.NewBuilder(), streams.IdleTimeout(time.Minute)))
	d.PipeRecords(orders, at(10, "a", "o1"))
	d.Advance(time.Minute)
	wantJoined(t, d, "o1+none@10")
	d.PipeRecords(orders, at(10, "a", "o2"))
	d.PipeRecords(customers, at(20, "a", "A"))
	wantJoined(t, d, "o2+A@10")
}

func TestWaitingRecordsKeepWindowsOpenAndTheTableClosesNone(t *testing.T) {
	b := streams.NewBuilder()
	b.Stream(orders).TryLeftJoinTable("j", customerTable(b), pair, streams.JoinWait(time.Second)).
		GroupByKey().WindowedBy(streams.TumblingWindows(100*time.Millisecond)).Count("counts", streams.FinalResults()).
		Map(func(w streams.Windowed[string], count int64) (string, string) { return w.Key, fmt.Sprint(w.Key, count) }).To(joined)
	d := start(t, b)
	d.PipeRecords(customers, at(1, "b", "B"))
	d.PipeRecords(orders, at(10, "a", "o1"), at(150, "b", "o2"))
	d.PipeRecords(customers, at(900, "a", "A"))
	d.PipeRecords(orders, at(160, "b", "o3"), at(200, "b", "o4"))
	wantJoined(t, d, "a1@10", "b2@160")
}

// Other keys' orders move the watermark, while the row that is waited for is still in its queue.
func TestATaskWithNoNewOrdersReadsItsRowsBeforeItGivesUp(t *testing.T) {
	b := streams.NewBuilder()
	sameKey := func(key, _ string) string { return key }
	results := b.Stream(orders).SelectKey(sameKey).TryLeftJoinTable("j", customerTable(b), pair, streams.JoinWait(100*time.Millisecond))
	results.To(joined)
	results.SelectKey(sameKey).GroupByKey().WindowedBy(streams.TumblingWindows(time.Second)).Count("counts")
	d := start(t, b, testutil.Partitions(2), testutil.CommitEvery(1000))
	const quiet, busy = "a", "d"
	d.PipeRecords(orders, at(10, quiet, "o1"))
	d.Advance(2 * time.Second)
	d.Advance(2 * time.Second)
	d.Queue(orders, at(500, busy, "o2"))
	d.Queue(customers, at(50, quiet, "A"))
	d.Advance(2 * time.Second)
	wantJoined(t, d, "o1+A@10")
}

func TestAFailingJoinerLosesOnlyItsOwnRecord(t *testing.T) {
	d := start(t, leftJoin(streams.NewBuilder(streams.OnProcessError(streams.DeadLetter("dead")))))
	d.PipeRecords(orders, at(10, "a", "o1"), at(11, "a", "bad"), at(12, "a", "o2"))
	d.PipeRecords(customers, at(20, "a", "A"))
	d.PipeRecords(orders, at(21, "a", "o3"))
	wantJoined(t, d, "o1+A@10", "o2+A@12", "o3+A@21")
	letters := d.Read(textTopic("dead"))
	apptest.Equal(t, len(letters), 1)
	apptest.Equal(t, letters[0].Value, "bad")
}

func TestOneRowReleasesMoreThanABatchInOrder(t *testing.T) {
	const waiting = 25_000
	d := start(t, leftJoin(streams.NewBuilder(), streams.JoinWait(time.Minute)), testutil.CommitEvery(5000))
	var want []text
	for i := range waiting {
		d.Queue(orders, at(1+i/2, "a", fmt.Sprint(i)))
		want = append(want, at(1+i/2, "a", fmt.Sprint(i, "+A")))
	}
	d.Commit()
	d.PipeRecords(customers, at(waiting, "a", "A"), at(2*waiting, "a", "later"), at(3*waiting, "a", "last"))
	d.Commit()
	same := func(a, b text) bool { return a.Value == b.Value && a.Time.Equal(b.Time) }
	if got := d.Read(joined); !slices.EqualFunc(got, want, same) {
		t.Errorf("got %d results, which are not the %d records in order with their first row", len(got), waiting)
	}
}

func TestWaitingRecordsKeepTheirStoredFormat(t *testing.T) {
	d := start(t, leftJoin(streams.NewBuilder()))
	order := at(10, "a", "o")
	order.Headers = []serde.Header{{Key: "h", Value: []byte("v")}, {Key: "n"}}
	d.PipeRecords(orders, order)
	var got []string
	for _, store := range []string{"j-waiting", "j-waiting-keys"} {
		for _, r := range d.Read(textTopic("test-" + store + "-changelog")) {
			got = append(got, fmt.Sprintf("%x %x", r.Key, r.Value))
		}
	}
	apptest.Equal(t, got, []string{
		"0161" + "000000000000000a" + "00000001" + " 01" + "02" + "0168010176" + "016e00" + "6f",
		"74" + "000000000000006f" + "61" + " 01",
		"6b61" + " 01" + "000000000000006f" + "000000000000006f",
	})
}

func TestBadWaitsAreBuildErrors(t *testing.T) {
	for want, option := range map[string]streams.StepOption{
		"JoinWait is 0s":            streams.JoinWait(0),
		"use whole milliseconds":    streams.JoinWait(1500 * time.Microsecond),
		"lengthen the history":      streams.JoinGrace(time.Hour),
		"NoChangelog has no effect": streams.NoChangelog(),
	} {
		_, err := leftJoin(streams.NewBuilder(), option).Build()
		apptest.WantError(t, err, want)
	}
	b := streams.NewBuilder()
	b.Stream(orders).TryLeftJoinTable("j", b.Table("plain", customers), pair, streams.JoinWait(time.Second))
	_, err := b.Build()
	apptest.WantError(t, err, "JoinWait needs a table with a history", "Versioned")
}

func TestAnOlderRecordOfAKeyThatWaitsIsNotPassedOver(t *testing.T) {
	d := start(t, leftJoin(streams.NewBuilder()))
	d.PipeRecords(orders, at(10, "a", "o1"), at(90, "a", "o3"), at(111, "a", "o4"), at(50, "a", "o2"))
	d.PipeRecords(customers, at(120, "a", "A"))
	wantJoined(t, d, "o1+none@10", "o2+A@50", "o3+A@90", "o4+A@111")
}

func TestAReleaseThatIsUndoneIsMadeAgainWhole(t *testing.T) {
	failures := 3
	b := streams.NewBuilder()
	b.Stream(orders).TryJoinTable("j", customerTable(b), func(_ context.Context, _, order, _ string) (string, error) {
		if order == "o3" && failures > 0 {
			failures--
			return "", serde.Retryable(errors.New("busy"))
		}
		return order, nil
	}, streams.JoinWait(time.Second)).To(joined)
	d := start(t, b)
	d.PipeRecords(orders, at(10, "a", "o1"), at(20, "a", "o2"), at(30, "a", "o3"))
	d.PipeRecords(customers, at(40, "a", "A"))
	for range 3 {
		d.Advance(time.Second)
	}
	wantJoined(t, d, "o1@10", "o2@20", "o3@30")
}

// Every record of the one key waits for its grace, and leaves a tombstone inside the wait.
func BenchmarkGrowthJoinWaitWithGrace(b *testing.B) {
	const records = 10_000
	for _, wait := range []time.Duration{500 * time.Millisecond, 5 * time.Second} {
		b.Run(fmt.Sprint("keys=1/wait=", wait), func(b *testing.B) {
			builder := leftJoin(streams.NewBuilder(), streams.JoinWait(wait), streams.JoinGrace(50*time.Millisecond))
			d := start(b, builder, testutil.CommitEvery(1000))
			d.PipeRecords(customers, at(1, "a", "A"))
			now := 1
			for b.Loop() {
				for range records {
					now++
					d.Queue(orders, at(now, "a", "o"))
				}
				d.Commit()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*records), "ns/record")
		})
	}
}

// Orders come once a millisecond, so as many wait as the wait is long. With many keys, half of them get their row.
func BenchmarkGrowthJoinWait(b *testing.B) {
	const records = 10_000
	for _, size := range []struct{ keys, wait int }{{1000, 500}, {10_000, 500}, {10_000, 5000}, {1, 500}, {1, 5000}} {
		b.Run(fmt.Sprintf("keys=%d/wait=%d", size.keys, size.wait), func(b *testing.B) {
			wait := streams.JoinWait(time.Duration(size.wait) * time.Millisecond)
			d := start(b, leftJoin(streams.NewBuilder(), wait), testutil.CommitEvery(1000))
			now := 0
			for b.Loop() {
				for range records {
					now++
					key := fmt.Sprint(now % size.keys)
					d.Queue(orders, at(now, key, "o"))
					if late := now - size.wait/2; late > 0 && late%size.keys%2 == 1 {
						key = fmt.Sprint(late % size.keys)
						d.Queue(customers, at(now, key, "C"))
					} else if late > 0 && size.keys > 1 {
						d.Queue(customers, at(now, fmt.Sprint((late-1)%size.keys), "deleted"))
					}
				}
				d.Commit()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*records), "ns/record")
		})
	}
}
