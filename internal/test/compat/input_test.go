package compat

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/kafkatest"
)

var origin = time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)

type input struct {
	topic      string
	second     int
	key, value string
}

// narrow has one partition, and nearly every operator. An event's letter is its way
// through the topology: L and R are the sides of the joins, C is a slow call, and X a dead letter.
var narrow = &application{
	build:  buildNarrow,
	sizes:  map[string]int32{events: 1, rows: 1, results: 1, tables: 1, dead: 1},
	inputs: []string{events, rows},
	calls:  3,
	closes: 8,
	processed: []input{
		{events, 1, "a", "R1"}, {events, 2, "a", "L1"}, {events, 3, "b", "L2"}, {events, 4, "x", "X1"},
		{events, 9, "a", "R2"}, {events, 10, "a", "L3"}, {events, 11, "c", "C1"},
		{rows, 1, "c1", "Nadia"}, {rows, 2, "c2", "Nils"}, {rows, 3, "o1", "c1"}, {rows, 4, "o2", "c1"},
		{rows, 5, "o3", "c2"}, {rows, 6, "o4", "c2"},
	},
	underWay: []input{
		{events, 12, "a", "R3"}, {events, 13, "b", "L4"}, {events, 13, "d", "L5"}, {events, 14, "e", "R4"}, {events, 17, "c", "C2"},
		{rows, 7, "c2", "Noor"}, {rows, 8, "o2", "c2"},
	},
	// The first record is late only by the stored clocks.
	rest: []input{
		{events, 2, "late", "L6"}, {events, 17, "a", "R3"}, {events, 18, "b", "R5"}, {events, 18, "e", "L7"}, {events, 19, "c", "C3"},
		{events, 20, "x", "X2"}, {events, 23, "a", "L8"}, {events, 60, "z", "L9"}, {events, 61, "z", "R6"},
		{rows, 9, "c1", "Nora"}, {rows, 10, "o5", "c1"},
	},
}

func send(t *testing.T, brokers []string, app string, inputs []input) {
	t.Helper()
	var records []*kgo.Record
	for _, in := range inputs {
		r := kafkatest.Record(app+in.topic, in.key, in.value)
		r.Timestamp = origin.Add(time.Duration(in.second) * time.Second)
		r.Headers = []kgo.RecordHeader{{Key: "h", Value: []byte(in.value)}}
		records = append(records, r)
	}
	kafkatest.Produce(t, brokers, records...)
}
