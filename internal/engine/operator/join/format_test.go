package join

import (
	"errors"
	"testing"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/serde"
)

func TestSightingsAreNeverBeforeARecord(t *testing.T) {
	s, hash := newSightings(record.NoTime, 1), uint32(7)
	if got := s.newest(hash); got >= 0 {
		t.Fatalf("a key that was never stored may have a record at %d", got)
	}
	for _, time := range []int64{0, 1023, 1024, 1<<42 - 2049, 1<<42 - 1, 1 << 42, record.MaxTime} {
		s.note(hash, time)
		s.note(hash, 0)
		if got := s.newest(hash); got < time {
			t.Errorf("after a record at %d, the bound is %d", time, got)
		}
	}
}

func TestForeignKeyRecordsKeepTheirBytes(t *testing.T) {
	responses := responseSerde[string]{&operator.SerdeRef[string]{Serde: serde.String()}}
	asked, _ := requestSerde{}.Encode(serde.Context{}, nil, request{instruction: follow, partition: 7, primary: []byte("pk")})
	answered, _ := responses.Encode(serde.Context{}, nil, response[string]{foreignKey: []byte("fk"), row: present("row"), quiet: true})
	for want, got := range map[string][]byte{
		"\x01\x02\x00\x00\x00\x07pk": asked,
		"\x01\x07\x02fkrow":          answered,
		"\x01\x00\x00\x00\x07":       appendSubscription(nil, 7),
	} {
		if string(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	empty, err := responses.Decode(serde.Context{}, []byte("\x01\x03\x00"))
	if err != nil || empty.foreignKey == nil || !empty.row.Present {
		t.Errorf("an empty key and an empty row were read as %+v, %v", empty, err)
	}
}

func TestUnknownOrCutBytesAreRefused(t *testing.T) {
	for _, data := range []string{"", "\x01", "\x02\x00\x00\x00\x00", "\x02\x02\x00\x00\x00\x07pk", "\x01\x09\x7f\x00\x00\x07"} {
		_, requestErr := requestSerde{}.Decode(serde.Context{}, []byte(data))
		_, responseErr := responseSerde[string]{}.Decode(serde.Context{}, []byte(data))
		_, subscriptionErr := parseSubscription([]byte(data))
		_, queueErr := parseQueued(bytestore.Row{Key: make([]byte, 20), Value: []byte(data)})
		for _, err := range []error{requestErr, responseErr, subscriptionErr, queueErr} {
			if !errors.Is(err, errFormat) {
				t.Errorf("%q gave %v", data, err)
			}
		}
	}
}
