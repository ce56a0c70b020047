package streams_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func valueAsID(_, value string) string { return value }

// changelogRows replays a changelog, as compaction would leave it.
func changelogRows(d *testutil.Driver, store string) map[string]string {
	rows := map[string]string{}
	for _, r := range d.Read(streams.NewTopic("test-"+store+"-changelog", serde.Bytes(), serde.Bytes())) {
		rows[string(r.Key)] = string(r.Value)
		if r.NullValue {
			delete(rows, string(r.Key))
		}
	}
	return rows
}

func TestDeduplicateAtTheEdgesOfItsSpan(t *testing.T) {
	in, b := textTopic("in"), streams.NewBuilder()
	split := b.Stream(in).Deduplicate("ids", 10*time.Millisecond, valueAsID)
	split.Unique.To(textTopic("unique"))
	split.Duplicates.To(textTopic("duplicates"))
	split.TooOld.To(textTopic("old"))
	d := drive(t, b)
	d.PipeRecords(in, stampedText("a", "bc", 100), stampedText("ab", "c", 100), stampedText("a", "bc", 90), stampedText("a", "bc", 89))
	d.Restart()
	d.PipeRecords(in, stampedText("a", "bc", 110), stampedText("a", "bc", 111), stampedText("z", "z", 120), stampedText("ab", "c", 110))
	equal(t, stampedPairs(d.Read(textTopic("unique"))), []string{"a=bc@100", "ab=c@100", "a=bc@111", "z=z@120"})
	equal(t, stampedPairs(d.Read(textTopic("duplicates"))), []string{"a=bc@90", "a=bc@110", "ab=c@110"})
	equal(t, stampedPairs(d.Read(textTopic("old"))), []string{"a=bc@89"})
	equal(t, d.Counts().Dropped, nil)
}

func TestDeduplicateCountsWhatNothingReads(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
	b.Stream(in).Deduplicate("ids", time.Second, valueAsID).Unique.To(out)
	d := drive(t, b)
	d.PipeRecords(in, text{Key: "a"}, text{Key: "a"}, stampedText("a", "old", 1), text{NullKey: true},
		text{Key: "a", NullValue: true}, text{Key: "a", NullValue: true})
	wantRead(t, d, out, "a=", "a=null", "a=null")
	equal(t, []int64{d.Dropped("duplicate"), d.Dropped("too old to check for duplicates"), d.Dropped("null key")}, []int64{1, 1, 1})
}

func TestDeduplicateAcrossKeysKeepsAReplaysOldRecords(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
	b.Stream(in).SelectKey(valueAsID).Deduplicate("ids", 5*time.Millisecond, valueAsID).Unique.To(out)
	d := drive(t, b, testutil.Partitions(4), testutil.ShuffleTasks(1))
	for i := range int64(400) {
		d.Queue(in, stampedText(fmt.Sprint(i), fmt.Sprint(i/2), i))
	}
	d.Commit()
	equal(t, len(d.Read(out)), 200)
	equal(t, d.Counts().Dropped, []streams.Drop{{Step: "deduplicate ids", Reason: "duplicate", Count: 200}})
}

func TestDeduplicateForgetsTheIDOfARecordThatFailed(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder(streams.OnProcessError(streams.Skip()))
	b.Stream(in).DeduplicateRecords("ids", time.Second, func(_ context.Context, r text) ([]byte, error) {
		if len(r.Headers) == 0 {
			return nil, errors.New("no id")
		}
		return r.Headers[0].Value, nil
	}).Unique.Peek(func(string, string) { panic("only tombstones pass") }).To(out)
	d := drive(t, b)
	id := []serde.Header{{Key: "id", Value: []byte("1")}}
	tombstone := text{Key: "a", NullValue: true, Headers: id}
	d.PipeRecords(in, text{Key: "a"}, text{Key: "a", Headers: id}, tombstone, tombstone)
	wantRead(t, d, out, "a=null")
	equal(t, []int64{d.Dropped("process error"), d.Dropped("duplicate")}, []int64{2, 1})
}

func TestDeduplicateFreesItsOldIDs(t *testing.T) {
	in, b := textTopic("in"), streams.NewBuilder()
	b.Stream(in).Deduplicate("ids", time.Second, valueAsID)
	d := drive(t, b, testutil.CommitEvery(500))
	for i := range 1500 {
		d.Queue(in, stampedText("k", fmt.Sprint(i), 1))
	}
	d.PipeRecords(in, stampedText("k", "new", 3001))
	d.Advance(time.Second)
	equal(t, len(changelogRows(d, "ids")), 1)
}

func TestDeduplicateNeedsASpanAndASerdeForItsIDs(t *testing.T) {
	b := streams.NewBuilder()
	b.Stream(textTopic("in")).Deduplicate("ids", 0, func(string, string) [2]int { return [2]int{} })
	_, err := b.Build()
	wantError(t, err, "the span is 0s", "no serde for its ids")
}
