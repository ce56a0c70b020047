package meta

import (
	"testing"
	"time"
)

func TestStoredSavepointOutcomesOpen(t *testing.T) {
	var control Control
	for key, value := range map[string]string{
		"savepoint/last":    `{"version":1,"value":{"at":1000,"location":"s3://name/x","bytes":7,"heldMillis":250}}`,
		"savepoint/failure": `{"version":1,"value":{"at":2000,"reason":"down","inARow":3}}`,
		"savepoint/later":   `{"version":9}`,
	} {
		if err := control.apply(key, []byte(value)); err != nil {
			t.Fatal(err)
		}
	}
	want := SavepointSummary{
		Last: time.Unix(1, 0).UTC(), Location: "s3://name/x", Bytes: 7, HeldSeconds: 0.25,
		Failures: 3, LastError: "down", LastErrorAt: time.Unix(2, 0).UTC(),
	}
	if got := control.Savepoints.Summary(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
