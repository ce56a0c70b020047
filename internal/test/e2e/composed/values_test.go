package composed

import (
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func TestARankingKeepsItsOwnCopyOfAValue(t *testing.T) {
	in, b := streams.NewTopic("in", serde.String(), serde.Bytes()), streams.NewBuilder()
	cards := b.Stream(in)
	cards.GroupByKey().TopN("longest", 2, func(card []byte) int { return len(card) })
	masked := streams.NewTopic("masked", serde.String(), serde.Bytes())
	cards.MapValues(func(card []byte) []byte { return append(card[:0], "**"...) }).To(masked)
	d := testutil.NewDriver(t, build(t, b))
	d.Pipe(in, "a", []byte("1234"))
	apptest.Equal(t, d.Contents[string, [][]byte]("longest")["a"], [][]byte{[]byte("1234")})
}

// wholeHundreds stores amounts that are known to be multiples of a hundred.
type wholeHundreds struct{}

func (wholeHundreds) Encode(c serde.Context, dst []byte, value int64) ([]byte, error) {
	return serde.Int64().Encode(c, dst, value/100)
}

func (wholeHundreds) Decode(c serde.Context, data []byte) (int64, error) {
	value, err := serde.Int64().Decode(c, data)
	return 100 * value, err
}

func TestARollingCountIgnoresTheSerdeOfItsInput(t *testing.T) {
	in, b := streams.NewTopic[string, int64]("in", serde.String(), wholeHundreds{}), streams.NewBuilder()
	b.Stream(in).InOrder("sorted", 0).Rolling(streams.LastSpan(time.Hour)).Count("recent").To(numbers("out"))
	d := testutil.NewDriver(t, build(t, b))
	for at := range int64(4) {
		d.PipeAt(in, "a", 500, ms(at))
	}
	apptest.Equal(t, values(d, numbers("out")), []int64{1, 2, 3})
}
