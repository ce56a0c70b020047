package async

import (
	"encoding/hex"
	"errors"
	"reflect"
	"testing"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/serde"
)

func TestPendingRecordKeepsItsStoredFormat(t *testing.T) {
	in := input{
		Raw:  record.Raw{Value: []byte{}, Time: 64, Offset: -1, Headers: []serde.Header{{Key: "h", Value: []byte("v")}}},
		from: record.TopicPartition{Topic: "in", Partition: 3},
	}
	stored := string(in.encode(nil))
	if got, want := hex.EncodeToString([]byte(stored)), "01"+"8001060102"+"03696e"+"00"+"01"+"02680276"; got != want {
		t.Fatalf("stored as %s, want %s", got, want)
	}
	if got, err := decodeInput(stored); err != nil || !reflect.DeepEqual(got, in) {
		t.Fatalf("read back %+v, %v", got, err)
	}
	damaged := []string{stored + "x", "\x02" + stored[1:]}
	for size := range len(stored) {
		damaged = append(damaged, stored[:size])
	}
	for _, data := range damaged {
		if _, err := decodeInput(data); !errors.Is(err, errFormat) {
			t.Errorf("%x gave %v", data, err)
		}
	}
}
