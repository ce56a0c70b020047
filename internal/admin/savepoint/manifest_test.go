package savepoint_test

import (
	"encoding/json/v2"
	"testing"

	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/base/record"
)

func TestStoredFormOfAPositionsLeaderEpoch(t *testing.T) {
	for stored, position := range map[string]savepoint.Position{
		`{"partition":1,"offset":7,"time":9}`: {Partition: 1, Offset: 7, Time: 9},
		`{"partition":1,"offset":7,"leaderEpoch":{"number":3,"known":true},"time":9}`: {
			Partition: 1, Offset: 7, LeaderEpoch: record.LeaderEpochOf(3), Time: 9,
		},
	} {
		var read savepoint.Position
		if err := json.Unmarshal([]byte(stored), &read); err != nil || read.LeaderEpoch != position.LeaderEpoch {
			t.Errorf("%s reads as %+v: %v", stored, read, err)
		}
		if written, err := json.Marshal(position); err != nil || string(written) != stored {
			t.Errorf("%+v is written as %s: %v", position, written, err)
		}
	}
}
