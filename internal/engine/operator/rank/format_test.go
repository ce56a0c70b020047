package rank_test

import (
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func written(records []streams.Record[string, string]) (pairs [][2]string) {
	for _, r := range records {
		pairs = append(pairs, [2]string{r.Key, r.Value})
	}
	return pairs
}

// These bytes are stored formats. Never change them.
func TestStoredBytes(t *testing.T) {
	const (
		five  = "\x00\x00\x00\x00\x00\x00\x00\x05"
		row   = "\x02ab" + five
		score = "\x7f\xff\xff\xff\xff\xff\xff\xfa\xff\xfe"
		// The window starts at 1,000,000 ms.
		start    = "\x00\x00\x00\x00\x00\x0f\x42\x40"
		plain    = "\x01\x00\x00\x00\x00\x00\x00\x00\x00\x03all"
		windowed = "\x01" + start + "\x03all"
	)
	b := streams.NewBuilder()
	in := b.Stream(input)
	in.GroupByKey().TopN("values", 2, itself)
	in.ToTable("rows").TopN("top", 2, oneGroup, itself)
	in.GroupByKey().WindowedBy(streams.TumblingWindows(time.Second)).Reduce("sums", plus).TopN("windows", 2, oneGroup, itself)
	d := testutil.NewDriver(t, build(t, b))
	d.PipeAt(input, "ab", 5, ms(1))
	for store, rows := range map[string][][2]string{
		"values":        {{"ab", "\x01\x08" + five}},
		"top":           {{"all", "\x01\x0b" + row}},
		"top-index":     {{plain + "r" + score + "ab", "\x02" + five}, {plain + "kab", score}},
		"windows":       {{"all" + start + "\x00\x00\x00\x00", "\x01\x0b" + row}},
		"windows-index": {{windowed + "r" + score + "ab", "\x02" + five}, {windowed + "kab", score}},
	} {
		want(t, written(logged(d, store)), rows)
	}
	changes := d.Read(streams.NewTopic("test-top-repartition", serde.String(), serde.String()))
	want(t, written(changes), [][2]string{{"all", row + "\x01"}})
}
