package streams_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func TestTableFilterDeletesOnlyRowsThatItHadPassed(t *testing.T) {
	b := streams.NewBuilder()
	b.Table("rows", joinLeft).Filter(tableEven).MapValues(strings.ToUpper).ToStream().To(joinOut)
	d := drive(t, b)
	for _, value := range []string{"a1", "a2", "a3", "a5", "", "a4", ""} {
		d.PipeRecords(joinLeft, joinRecord("k", value, 1))
	}
	wantRead(t, d, joinOut, "k=A2", "k=null", "k=A4", "k=null")
}

func TestTableMapperCanLeaveARowOut(t *testing.T) {
	b := streams.NewBuilder()
	rows := b.Table("rows", joinRight).TryMapValues(func(_ context.Context, _, v string) (string, error) {
		if v == "void" {
			return "ignored", streams.ErrTombstone
		}
		return v, nil
	})
	rows.Materialize("copy")
	b.Stream(joinLeft).LeftJoinTable("j", rows, joinMaybe).To(joinOut)
	d := drive(t, b)
	d.PipeRecords(joinRight, joinRecord("a", "X", 1), joinRecord("b", "Y", 1), joinRecord("b", "void", 2))
	d.PipeRecords(joinLeft, joinRecord("a", "A", 3), joinRecord("b", "B", 3))
	wantRead(t, d, joinOut, "a=A+X", "b=B+-")
	equal(t, d.Contents[string, string]("copy"), tableRows{"a": "X"})
}

func TestTableRegroupingSubtractsThenAdds(t *testing.T) {
	b, counts := streams.NewBuilder(), countTopic("counts")
	groups := b.Table("rows", joinLeft).GroupBy(func(_, v string) (string, string) { return v[:1], v[1:] })
	groups.Count("counts").ToStream().To(counts)
	groups.Reduce("log", func(acc, v string) string { return acc + "+" + v }, func(acc, v string) string { return acc + "-" + v }).
		ToStream().To(joinOut)
	d := drive(t, b)
	d.PipeRecords(joinLeft, joinRecord("k", "a1", 10), joinRecord("k", "a22", 5), joinRecord("k", "b3", 20),
		joinRecord("k", "", 30), joinRecord("k", "", 40))
	equal(t, joinResults(d.Read(counts)), []string{"a=1@10", "a=1@10", "a=0@20", "b=1@20", "b=0@30"})
	wantRead(t, d, joinOut, "a=1", "a=1-1+22", "a=1-1+22-22", "b=3", "b=3-3")
	wantRead(t, d, textTopic("test-log-repartition"), "a=1\x01", "a=\x04221\x02", "a=22\x00", "b=3\x01", "b=3\x00")
}

func TestTableRegroupingTakesTombstonesFromItsFunctions(t *testing.T) {
	b, sums := streams.NewBuilder(), countTopic("sums")
	step := func(sign int64) func(context.Context, string, int64, int64) (int64, error) {
		return func(_ context.Context, _ string, v, sum int64) (int64, error) {
			sum += sign * v
			if sum == 0 {
				return 0, streams.ErrTombstone
			}
			return sum, nil
		}
	}
	b.Table("rows", joinLeft).TryGroupBy(func(_ context.Context, _, v string) (string, int64, error) {
		if v == "none" {
			return "", 0, streams.ErrTombstone
		}
		return "all", int64(len(v)), nil
	}).TryAggregate("sums", func() int64 { return 0 }, step(1), step(-1)).ToStream().To(sums)
	d := drive(t, b)
	d.PipeRecords(joinLeft, joinRecord("k", "none", 1), joinRecord("k", "aa", 1), joinRecord("k", "aaa", 1), joinRecord("k", "none", 1))
	wantRead(t, d, sums, "all=2", "all=3", "all=null")
}

func TestTableVersionsOutOfOrderAreForwardedButNotJoined(t *testing.T) {
	b, changes := streams.NewBuilder(), textTopic("changes")
	left := b.Stream(joinLeft).ToTable("l", streams.Versioned(50*time.Millisecond))
	left.ToStream().To(changes)
	left.LeftJoin("j", b.Table("r", joinRight), joinMaybe).ToStream().To(joinOut)
	d := drive(t, b)
	d.PipeRecords(joinLeft, joinRecord("k", "new", 100), joinRecord("k", "older", 50))
	d.Restart()
	d.PipeRecords(joinLeft, joinRecord("k", "too old", 49))
	wantRead(t, d, changes, "k=new", "k=older")
	wantRead(t, d, joinOut, "k=new+-")
	equal(t, []int64{d.Dropped("superseded version"), d.Dropped("older than the table's history")}, []int64{1, 1})
}

func TestTableJoinsDateAndDeleteTheirRows(t *testing.T) {
	b, inner, left := streams.NewBuilder(), textTopic("inner"), textTopic("left-joined")
	l, r := b.Table("l", joinLeft), b.Table("r", joinRight)
	l.Join("inner", r, joinBoth).ToStream().To(inner)
	l.LeftJoin("left", r, joinMaybe).ToStream().To(left)
	l.OuterJoin("outer", r, joinEither).ToStream().To(joinOut)
	d := drive(t, b)
	for _, in := range []joinInput{
		{false, joinRecord("k", "", 1)}, {false, joinRecord("k", "A", 9)}, {true, joinRecord("k", "X", 2)}, {false, joinRecord("k", "", 3)},
		{true, joinRecord("k", "", 4)}, {false, joinRecord("k", "B", 5)}, {false, joinRecord("k", "", 6)},
	} {
		d.PipeRecords(in.topic(), in.text)
	}
	equal(t, joinResults(d.Read(inner)), []string{"k=A+X@9", "k=null@3"})
	equal(t, joinResults(d.Read(left)), []string{"k=A+-@9", "k=A+X@9", "k=null@3", "k=B+-@5", "k=null@6"})
	equal(t, joinResults(d.Read(joinOut)), []string{"k=A+-@9", "k=A+X@9", "k=-+X@3", "k=null@4", "k=B+-@5", "k=null@6"})
}

func TestTableForeignJoinFollowsChangedAndNullKeys(t *testing.T) {
	b, inner := streams.NewBuilder(), textTopic("inner")
	l, r := b.Table("l", joinLeft), b.Table("r", joinRight)
	l.JoinForeign("inner", r, tableReference, joinBoth).ToStream().To(inner)
	l.LeftJoinForeign("left", r, tableReference, joinMaybe).ToStream().To(joinOut)
	d := drive(t, b)
	for _, in := range []joinInput{
		{false, joinRecord("k", "a1", 1)}, {true, joinRecord("a", "X", 9)}, {false, joinRecord("k", "b2", 3)},
		{true, joinRecord("a", "Y", 10)},
		{false, joinRecord("k", "a3", 4)}, {false, joinRecord("k", "04", 5)}, {false, joinRecord("k", "", 6)},
	} {
		d.PipeRecords(in.topic(), in.text)
	}
	equal(t, joinResults(d.Read(inner)), []string{"k=a1+X@9", "k=null@3", "k=a3+Y@10", "k=null@10"})
	equal(t, joinResults(d.Read(joinOut)), []string{"k=a1+-@1", "k=a1+X@9", "k=b2+-@3", "k=a3+Y@10", "k=04+-@5", "k=null@6"})
	equal(t, d.Dropped("null foreign key"), 1)
	equal(t, joinCompacted(d, "inner-subscription-store"), nil)
	equal(t, joinCompacted(d, "left-subscription-store"), nil)
}

// tableSalted never writes the same bytes twice.
type tableSalted struct{ calls atomic.Int64 }

func (s *tableSalted) Encode(_ serde.Context, dst []byte, v string) ([]byte, error) {
	return fmt.Appendf(dst, "%d:%s", s.calls.Add(1), v), nil
}

func (*tableSalted) Decode(_ serde.Context, data []byte) (string, error) {
	_, v, _ := strings.Cut(string(data), ":")
	return v, nil
}

func TestTableForeignJoinSurvivesASerdeWhoseBytesVary(t *testing.T) {
	b, salted := streams.NewBuilder(), streams.NewTopic[string, string]("left", serde.String(), &tableSalted{})
	b.Table("l", salted).JoinForeign("j", b.Table("r", joinRight), tableReference, joinBoth).ToStream().To(joinOut)
	d := drive(t, b, testutil.CacheBytes(0))
	d.Pipe(joinRight, "a", "X")
	d.Pipe(salted, "k", "a1")
	d.Restart()
	d.Pipe(joinRight, "a", "Y")
	wantRead(t, d, joinOut, "k=a1+X", "k=a1+Y")
}

func TestTableForeignJoinRemovesAResultWhoseRowIsReplacedAtOnce(t *testing.T) {
	b := streams.NewBuilder()
	b.Table("l", joinLeft).JoinForeign("j", b.Table("r", joinRight), tableReference, joinBoth).ToStream().To(joinOut)
	d := drive(t, b, testutil.CommitEvery(100))
	d.Pipe(joinRight, "a", "X")
	d.Pipe(joinLeft, "k", "a1")
	d.Commit()
	d.PipeRecords(joinLeft, text{Key: "k", NullValue: true}, text{Key: "k", Value: "b2"})
	d.Commit()
	wantRead(t, d, joinOut, "k=a1+X", "k=null")
}
