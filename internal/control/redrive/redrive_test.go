package redrive

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/serde"
)

func TestStoredMarkAndSignatureStayTheSame(t *testing.T) {
	const stored = "AgAAAAAAAAPoAAAAAwAAAAgjcmVkcml2ZQAAAAAAAAAJAAAADiNyZWRyaXZlLW9yZGVyuebNGUrQzzEAAAAJI3JlZHJpdmVuAAAAAAAAAAM="
	position := Position{Request: -5051124423536357583, At: 9, Fed: 3}
	if got := ReadPosition(stored); got != position {
		t.Errorf("read %+v", got)
	}
	if got := position.AddTo("AgAAAAAAAAPo"); got != stored {
		t.Errorf("wrote %s", got)
	}
	if got := Signature("billing", cluster.TopicID{1}, "E1"); got != "billing AQAAAAAAAAAAAAAAAAAAAA:E1" {
		t.Errorf("signed %s", got)
	}
}

// An application may have another's dead letters as its input.
func TestLetterKeepsTheErrorHeadersThatItsRecordCameWith(t *testing.T) {
	failure := func(value string) (headers []serde.Header) {
		for _, name := range []string{"exception", "message", "stacktrace", "topic", "partition", "offset"} {
			headers = append(headers, serde.Header{Key: task.ErrorHeaderPrefix + name, Value: []byte(value)})
		}
		return append(headers, serde.Header{Key: task.SignatureHeader, Value: []byte(value)})
	}
	own := append(failure("1"), serde.Header{Key: task.ErrorHeaderPrefix + "tries", Value: []byte("3")})
	letter := open(record.TopicPartition{}, &record.Raw{Headers: append(own, failure("2")...)})
	if diff := cmp.Diff(own, letter.Headers); diff != "" || letter.Origin != (Place{"2", 2, 2}) || letter.Signature != "2" {
		t.Errorf("from %v by %q, with headers -want +got\n%s", letter.Origin, letter.Signature, diff)
	}
}
