package streams_test

import (
	"encoding/binary"
	"fmt"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

var joinTenMillis = streams.JoinWithin(10 * time.Millisecond)

// joinCompacted returns what compaction would leave of a store's changelog.
func joinCompacted(d *testutil.Driver, store string) tableRows {
	return tableApply(tableRows{}, d.Read(textTopic("test-"+store+"-changelog"))...)
}

func joinPending(d *testutil.Driver) (total int64) {
	for _, p := range d.Counts().Pending {
		total += p.Count
	}
	return total
}

func TestJoinEmitsAnUnmatchedRecordOnceAndOnlyAfterItsWindow(t *testing.T) {
	b := streams.NewBuilder()
	b.Stream(joinLeft).LeftJoin("j", b.Stream(joinRight), joinTenMillis, joinMaybe).To(joinOut)
	d := drive(t, b)
	d.PipeRecords(joinLeft, joinRecord("k", "A", 0), joinRecord("m", "B", 1), joinRecord("n", "C", 9))
	d.PipeRecords(joinRight, joinRecord("k", "X", 5), joinRecord("other", "Y", 11))
	equal(t, joinResults(d.Read(joinOut)), []string{"k=A+X@5"})
	equal(t, joinPending(d), 2)
	d.Restart()
	d.PipeRecords(joinRight, joinRecord("other", "Y", 12))
	equal(t, joinResults(d.Read(joinOut)), []string{"m=B+-@1"})
	d.Restart()
	d.PipeRecords(joinRight, joinRecord("other", "Y", 1000))
	equal(t, joinResults(d.Read(joinOut)), []string{"n=C+-@9"})
	equal(t, joinPending(d), 0)
	equal(t, joinCompacted(d, "j-left-shared-join-store"), nil)
}

func TestJoinHoldsAnOutOfOrderRecordForTheGracePeriod(t *testing.T) {
	b := streams.NewBuilder()
	window := streams.JoinWithin(time.Millisecond).WithGrace(10 * time.Millisecond)
	b.Stream(joinLeft).OuterJoin("j", b.Stream(joinRight), window, joinEither).To(joinOut)
	d := drive(t, b)
	d.PipeRecords(joinRight, joinRecord("first", "W", 100))
	d.PipeRecords(joinLeft, joinRecord("k", "A", 95), joinRecord("last in", "B", 89), joinRecord("first out", "C", 88))
	d.PipeRecords(joinRight, joinRecord("m", "X", 95))
	wantRead(t, d, joinOut, "first out=C+-")
	d.Restart()
	d.PipeRecords(joinRight, joinRecord("k", "Y", 96))
	d.PipeRecords(joinLeft, joinRecord("m", "D", 94))
	wantRead(t, d, joinOut, "k=A+Y", "m=D+X")
	d.PipeRecords(joinRight, joinRecord("end", "Z", 1000))
	wantRead(t, d, joinOut, "last in=B+-", "first=-+W")
}

func TestJoinKeepsRecordsOfOneKeyAndTimeApartAcrossRestarts(t *testing.T) {
	b := streams.NewBuilder()
	b.Stream(joinLeft).Join("j", b.Stream(joinRight), joinTenMillis, joinBoth).To(joinOut)
	d := drive(t, b)
	d.PipeRecords(joinLeft, joinRecord("k", "A", 100))
	d.Restart()
	d.PipeRecords(joinLeft, joinRecord("k", "B", 100))
	d.Restart()
	d.PipeRecords(joinRight, joinRecord("k", "X", 101))
	wantRead(t, d, joinOut, "k=A+X", "k=B+X")
	stamp := "k" + string(binary.BigEndian.AppendUint64(nil, 100))
	equal(t, joinCompacted(d, "j-this-join-store"), tableRows{stamp + "\x00\x00\x00\x01": "A", stamp + "\x00\x00\x00\x02": "B"})
}

func TestJoinWindowIncludesBothEnds(t *testing.T) {
	b := streams.NewBuilder()
	window := streams.JoinBetween(2*time.Millisecond, 5*time.Millisecond).WithGrace(time.Second)
	b.Stream(joinLeft).Join("j", b.Stream(joinRight), window, joinBoth).To(joinOut)
	d := drive(t, b)
	d.PipeRecords(joinLeft, joinRecord("k", "first", 100))
	for _, ms := range []int64{97, 98, 105, 106} {
		d.PipeRecords(joinRight, joinRecord("k", fmt.Sprint(ms), ms))
	}
	d.PipeRecords(joinLeft, joinRecord("k", "last", 100))
	equal(t, joinResults(d.Read(joinOut)), []string{"k=first+98@100", "k=first+105@105", "k=last+98@100", "k=last+105@105"})
}

func TestJoinWindowOfNoWidthJoinsEqualTimes(t *testing.T) {
	b := streams.NewBuilder()
	b.Stream(joinLeft).Join("j", b.Stream(joinRight), streams.JoinWithin(0), joinBoth).To(joinOut)
	d := drive(t, b)
	d.PipeRecords(joinLeft, joinRecord("k", "A", 7))
	d.PipeRecords(joinRight, joinRecord("k", "X", 7), joinRecord("k", "Y", 8))
	wantRead(t, d, joinOut, "k=A+X")
}

func TestJoinReleasesInOrderOfTimeSideAndKey(t *testing.T) {
	b := streams.NewBuilder()
	b.Stream(joinLeft).OuterJoin("j", b.Stream(joinRight), joinTenMillis, joinEither).To(joinOut)
	d := drive(t, b)
	d.PipeRecords(joinLeft, joinRecord("a\x00", "3", 2), joinRecord("a", "1", 2), joinRecord("a", "2", 2),
		joinRecord("z", "0", 1), joinRecord("", "keyless", 2))
	d.PipeRecords(joinRight, joinRecord("c", "5", 3), joinRecord("b", "4", 2), joinRecord("c", "", 3), joinRecord("end", "6", 99))
	wantRead(t, d, joinOut, "null=keyless+-", "z=0+-", "b=-+4", "a=1+-", "a=2+-", "a\x00=3+-", "c=-+5")
	equal(t, d.Dropped("null value"), 1)
}

func TestJoinOffersDroppedLateRecordsAsStreams(t *testing.T) {
	b, late := streams.NewBuilder(), textTopic("late")
	left, right := b.Stream(joinLeft).SelectKey(func(k, _ string) string { return k }), b.Stream(joinRight)
	joined := left.Join("j", right, joinTenMillis, joinBoth)
	joined.To(joinOut)
	left.Late(joined).Merge(right.Late(joined)).To(late)
	d := drive(t, b)
	d.PipeRecords(joinRight, joinRecord("k", "X", 5))
	d.PipeRecords(joinLeft, joinRecord("other", "A", 100), joinRecord("k", "joined", 6), joinRecord("m", "dropped", 7))
	d.PipeRecords(joinRight, joinRecord("other", "Y", 200), joinRecord("m", "dropped too", 8))
	wantRead(t, d, joinOut, "k=joined+X")
	equal(t, joinResults(d.Read(late)), []string{"m=dropped@7", "m=dropped too@8"})
	equal(t, []int64{d.Dropped("late"), d.Dropped("late for some of its partners")}, []int64{2, 1})
}

func TestJoinIdleTimeoutClosesWindowsForGood(t *testing.T) {
	b := streams.NewBuilder()
	b.Stream(joinLeft).LeftJoin("j", b.Stream(joinRight), joinTenMillis, joinMaybe, streams.IdleTimeout(time.Minute)).To(joinOut)
	d := drive(t, b)
	d.PipeRecords(joinLeft, joinRecord("k", "A", 100))
	d.Advance(time.Minute - time.Millisecond)
	wantRead(t, d, joinOut)
	d.Advance(time.Millisecond)
	wantRead(t, d, joinOut, "k=A+-")
	d.Restart()
	d.PipeRecords(joinRight, joinRecord("k", "X", 101))
	wantRead(t, d, joinOut)
	equal(t, d.Dropped("late for some of its partners"), 1)
	d.PipeRecords(joinLeft, joinRecord("k", "B", 102))
	wantRead(t, d, joinOut, "k=B+X")
}

func TestJoinRemovesExpiredRecordsFromItsChangelog(t *testing.T) {
	b := streams.NewBuilder()
	b.Stream(joinLeft).Join("j", b.Stream(joinRight), joinTenMillis, joinBoth).To(joinOut)
	d := drive(t, b, testutil.CommitEvery(500))
	for i := range int64(3000) {
		d.Queue(joinLeft, joinRecord(fmt.Sprint(i), "old", i))
	}
	d.PipeRecords(joinLeft, joinRecord("k", "new", time.Hour.Milliseconds()))
	d.Advance(time.Second)
	equal(t, len(joinCompacted(d, "j-this-join-store")), 1)
}

func TestJoinHoldsBackTimeDownstreamOfItsUnmatchedRecords(t *testing.T) {
	b := streams.NewBuilder()
	unmatched := b.Stream(joinLeft).LeftJoin("first", b.Stream(joinRight), streams.JoinWithin(time.Second), joinMaybe)
	third := textTopic("third")
	unmatched.Repartition("again").Join("second", b.Stream(third), joinTenMillis, joinBoth).To(joinOut)
	d := drive(t, b)
	d.PipeRecords(joinLeft, joinRecord("k", "A", 100))
	d.PipeRecords(third, joinRecord("k", "T", 100), joinRecord("other", "U", 900))
	d.PipeRecords(joinRight, joinRecord("other", "X", 900), joinRecord("other", "Y", 2000))
	wantRead(t, d, joinOut, "k=A+-+T")
}

func TestJoinGraceKeepsHeadersAndJoinsOlderRecordsAtOnce(t *testing.T) {
	b := streams.NewBuilder()
	rows := b.Table("rows", joinRight, streams.Versioned(time.Second))
	b.Stream(joinLeft).LeftJoinTable("j", rows, joinMaybe, streams.JoinGrace(10*time.Millisecond)).To(joinOut)
	d := drive(t, b)
	held := joinRecord("k", "A", 100)
	held.Headers = []serde.Header{{Key: "trace", Value: []byte("1")}, {Key: "null"}, {Key: "", Value: []byte{}}}
	d.PipeRecords(joinLeft, held, joinRecord("k", "B", 109), joinRecord("k", "old", 98), joinRecord("", "keyless", 109))
	d.PipeRecords(joinRight, joinRecord("k", "X", 99), joinRecord("k", "Y", 500))
	wantRead(t, d, joinOut, "k=old+-", "null=keyless+-")
	d.Restart()
	d.PipeRecords(joinLeft, joinRecord("k", "C", 110))
	got := d.Read(joinOut)
	equal(t, joinResults(got), []string{"k=A+X@100"})
	equal(t, fmt.Sprintf("%#v", got[0].Headers), fmt.Sprintf("%#v", held.Headers))
	equal(t, joinPending(d), 2)
}
