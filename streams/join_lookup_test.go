package streams_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func TestJoinTableLooksUpTheCurrentRow(t *testing.T) {
	b, inner := streams.NewBuilder(), textTopic("inner")
	table, stream := b.Table("rows", joinRight), b.Stream(joinLeft)
	stream.JoinTable("inner", table, joinBoth).To(inner)
	stream.LeftJoinTable("left", table, joinMaybe).To(joinOut)
	d := drive(t, b)
	d.PipeRecords(joinLeft, joinRecord("k", "a", 1))
	d.PipeRecords(joinRight, joinRecord("k", "x", 50))
	d.PipeRecords(joinLeft, joinRecord("k", "b", 2), joinRecord("", "c", 3), joinRecord("k", "", 4))
	d.PipeRecords(joinRight, joinRecord("k", "", 51))
	d.PipeRecords(joinLeft, joinRecord("k", "d", 5))
	equal(t, joinResults(d.Read(inner)), []string{"k=b+x@2"})
	equal(t, joinResults(d.Read(joinOut)), []string{"k=a+-@1", "k=b+x@2", "null=c+-@3", "k=d+-@5"})
	equal(t, []int64{d.Dropped("no matching row"), d.Dropped("null key"), d.Dropped("null value")}, []int64{2, 1, 2})
}

func TestJoinTableReadsAVersionedTableAsOfTheRecord(t *testing.T) {
	b := streams.NewBuilder()
	b.Stream(joinLeft).LeftJoinTable("j", b.Table("rows", joinRight, streams.Versioned(100*time.Millisecond)), joinMaybe).To(joinOut)
	d := drive(t, b)
	d.PipeRecords(joinRight, joinRecord("k", "z", 30), joinRecord("k", "x", 10), joinRecord("k", "", 20))
	d.Restart()
	for _, ms := range []int64{9, 10, 19, 20, 30} {
		d.PipeRecords(joinLeft, joinRecord("k", "a", ms))
	}
	equal(t, joinResults(d.Read(joinOut)), []string{"k=a+-@9", "k=a+x@10", "k=a+x@19", "k=a+-@20", "k=a+z@30"})
}

func TestJoinTableTakesABacklogInOrderOfTime(t *testing.T) {
	b := streams.NewBuilder()
	b.Stream(joinLeft).LeftJoinTable("j", b.Table("rows", joinRight), joinMaybe).To(joinOut)
	d := drive(t, b, testutil.CommitEvery(100))
	d.Queue(joinLeft, joinRecord("k", "order", 20), joinRecord("k", "later", 40))
	d.Queue(joinRight, joinRecord("k", "gold", 10), joinRecord("k", "silver", 30))
	d.Commit()
	wantRead(t, d, joinOut, "k=order+gold", "k=later+silver")
}

func TestJoinTableSeesDerivedRowsBeforeTheyAreCommitted(t *testing.T) {
	b := streams.NewBuilder()
	rows := b.Table("rows", joinRight)
	derived := rows.MapValues(strings.ToUpper).Materialize("upper").Join("both", rows, joinBoth)
	b.Stream(joinLeft).LeftJoinTable("j", derived, joinMaybe).To(joinOut)
	d := drive(t, b, testutil.CommitEvery(100))
	d.PipeRecords(joinRight, joinRecord("k", "x", 1))
	d.PipeRecords(joinLeft, joinRecord("k", "a", 2))
	d.Commit()
	wantRead(t, d, joinOut, "k=a+X+x")
}

func TestJoinTableNeverMovesTimeDownstream(t *testing.T) {
	b := streams.NewBuilder()
	enriched := b.Stream(joinLeft).JoinTable("j", b.Table("rows", joinRight), joinBoth)
	third := textTopic("third")
	enriched.Repartition("again").LeftJoin("second", b.Stream(third), joinTenMillis, joinMaybe).To(joinOut)
	d := drive(t, b)
	d.PipeRecords(joinRight, joinRecord("k", "X", 1_000_000))
	d.PipeRecords(joinLeft, joinRecord("k", "A", 1))
	d.PipeRecords(third, joinRecord("other", "U", 500))
	wantRead(t, d, joinOut)
}

func TestJoinGlobalFindsAnyKeyFromAnyPartition(t *testing.T) {
	b, inner := streams.NewBuilder(), textTopic("inner")
	global, stream := b.GlobalTable("rows", joinRight), b.Stream(joinLeft)
	stream.JoinGlobal(global, tableReference, joinBoth).To(inner)
	stream.LeftJoinGlobal(global, tableReference, joinMaybe).To(joinOut)
	d := drive(t, b, testutil.TopicPartitions("left", 2), testutil.TopicPartitions("right", 5))
	d.PipeRecords(joinRight, joinRecord("a", "X", 9), joinRecord("b", "Y", 9), joinRecord("c", "Z", 9), joinRecord("c", "", 9))
	for _, r := range []text{
		joinRecord("1", "a", 1), joinRecord("", "b", 2), joinRecord("3", "c", 3), joinRecord("4", "0", 4), joinRecord("5", "", 5),
	} {
		d.PipeRecords(joinLeft, r)
	}
	wantRead(t, d, inner, "1=a+X", "null=b+Y")
	equal(t, joinResults(d.Read(joinOut)), []string{"1=a+X@1", "null=b+Y@2", "3=c+-@3", "4=0+-@4"})
	equal(t, d.Contents[string, string]("rows"), tableRows{"a": "X", "b": "Y"})
}

func TestJoinGlobalRestoreSkipsWhatTheLiveRunSkipped(t *testing.T) {
	b := streams.NewBuilder(streams.OnDecodeError(streams.Skip()))
	global := b.GlobalTable("rows", countTopic("right"))
	b.Stream(joinLeft).JoinGlobal(global, tableReference, func(_ string, n int64) string { return fmt.Sprint(n) }).To(joinOut)
	d := drive(t, b)
	d.Pipe(countTopic("right"), "k", 1)
	d.Pipe(joinRight, "k", "bad")
	d.Pipe(joinLeft, "live", "k")
	d.Restart()
	d.Pipe(joinLeft, "restored", "k")
	wantRead(t, d, joinOut, "live=1", "restored=1")
}
