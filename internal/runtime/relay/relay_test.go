package relay

import (
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/base/outbox"
)

func TestTheStoredPosition(t *testing.T) {
	const golden = `{"format":1,"batch":42,"token":"XG2ZQ7LMN4"}`
	position := outbox.Position{Batch: 42, Token: "XG2ZQ7LMN4"}
	if r := positionRecord("t", position); string(r.Key) != "position" || string(r.Value) != golden {
		t.Errorf("wrote %s: %s", r.Key, r.Value)
	}
	if got, err := decodePosition([]byte(golden)); err != nil || *got != position {
		t.Errorf("read %v, %v", got, err)
	}
	for value, want := range map[string]string{
		`{"format":2}`: "upgrade", `{}`: "not a position", ``: "not a position", `{"format":1,"token":"';--"}`: "not a position",
	} {
		if _, err := decodePosition([]byte(value)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", value, err)
		}
	}
}

func TestProgressIsComparedWithKafka(t *testing.T) {
	at := func(batch int64, token string) *outbox.Position { return &outbox.Position{Batch: batch, Token: token} }
	idle := outbox.Progress{Cleared: *at(5, "E")}
	claiming := outbox.Progress{Cleared: *at(5, "E"), Claimed: at(6, "F")}
	for name, c := range map[string]struct {
		progress outbox.Progress
		inKafka  *outbox.Position
		want     agreement
	}{
		"the first start":               {outbox.Progress{}, nil, unrecorded},
		"a clean stop":                  {idle, at(5, "E"), agreed},
		"an abort":                      {claiming, at(5, "E"), agreed},
		"a commit":                      {claiming, at(6, "F"), claimCommitted},
		"a lost position":               {idle, nil, unrecorded},
		"a lost position, and a claim":  {claiming, nil, claimInDoubt},
		"a backup":                      {idle, at(6, "F"), databaseBehind},
		"a backup of an aborted claim":  {claiming, at(6, "X"), databaseBehind},
		"a backup from before any work": {outbox.Progress{}, at(1, "A"), databaseBehind},
		"another database":              {idle, at(5, "X"), databaseBehind},
		"a truncated topic":             {idle, at(4, "D"), kafkaBehind},
	} {
		if got := compare(c.progress, c.inKafka); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestTheBatchSizeFollowsWhatFits(t *testing.T) {
	var size batchSize
	for range 10 {
		if size.noteRead(make([]outbox.Row, size.rows())) {
			t.Fatal("a full batch was taken for the last")
		}
	}
	if !size.noteRead(make([]outbox.Row, 3)) || size.rows() != mostRows {
		t.Errorf("small rows have led to %d", size.rows())
	}
	if size.noteRead([]outbox.Row{{Bytes: batchBytes / 2}, {Bytes: batchBytes / 2}}) || size.rows() != 3 {
		t.Errorf("large rows have led to %d", size.rows())
	}
	size.noteRejected(3)
	if size.rows() != 1 {
		t.Errorf("a rejection has led to %d", size.rows())
	}
}
