package operator_test

import (
	"errors"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

func count(in operator.Stream[string, string]) {
	operator.Aggregate[string, int64](operator.Erase(in), "counts", nil, operator.Counter(1))
}

func TestACountThatLeavesValuesUnreadStillTellsNullFromEmpty(t *testing.T) {
	var b operator.Builder
	in := streams.NewTopic("in", serde.String(), serde.String())
	count(read(&b, in))
	d := drive(t, &b)
	type input = streams.Record[string, string]
	d.PipeRecords(in, input{Key: "a", Value: "1"}, input{Key: "a", NullValue: true}, input{Key: "a"})
	wantEqual(t, d.Contents[string, int64]("counts"), map[string]int64{"a": 2})
}

func TestValuesAreReadBesideACountForAnotherStepOrAnExtractor(t *testing.T) {
	var b operator.Builder
	plain := streams.NewTopic("plain", serde.String(), serde.String())
	source := read(&b, plain)
	count(source)
	sibling := collect[record.Record[string, string]](source.Port)
	drive(t, &b).Pipe(plain, "a", "value")
	wantEqual(t, (*sibling)[0].Value, "value")

	b = operator.Builder{}
	var seen string
	count(read(&b, plain.WithTimestamp(func(r streams.Record[string, string]) (time.Time, error) {
		seen = r.Value
		return time.UnixMilli(1), nil
	})))
	drive(t, &b).Pipe(plain, "a", "value")
	wantEqual(t, seen, "value")
}

func TestACountStillMeetsAValueThatItsSerdeRefuses(t *testing.T) {
	var b operator.Builder
	refused := errors.New("refused")
	refuse := func(string) (string, error) { return "", refused }
	count(read(&b, streams.NewTopic("in", serde.String(), serde.Convert(serde.String(), refuse, refuse))))
	plain := streams.NewTopic("in", serde.String(), serde.String())
	if err := drive(t, &b).TryPipeRecords(plain, streams.Record[string, string]{Key: "a"}); !errors.Is(err, refused) {
		t.Errorf("got %v", err)
	}
}
