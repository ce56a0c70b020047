// Package parity runs the same topologies in Millrace's test driver and in Kafka
// Streams' TopologyTestDriver, and compares all that they write.
//
// A topology is a short program of steps, which this package and the Java code in
// java/ each turn into calls of their own DSL. See docs/internals/checks.md.
//
// Only its own command and tests call it.
package parity

import (
	"encoding/json/v2"
	"fmt"
	"strconv"
)

// Message is a record of a topic. A nil key or value is null.
type Message struct {
	Topic string `json:"topic"`
	Key   []byte `json:"key"`
	Value []byte `json:"value"`
	Time  int64  `json:"time"`
	// Headers is "name=value" for each, joined by commas.
	Headers string `json:"headers"`
}

func (m Message) String() string {
	show := func(data []byte) string {
		if data == nil {
			return "null"
		}
		return strconv.Quote(string(data))
	}
	return fmt.Sprintf("%s %s=%s @%d [%s]", m.Topic, show(m.Key), show(m.Value), m.Time, m.Headers)
}

// Event is an input record or, with none, a step of the wall clock.
type Event struct {
	Input   *Message `json:"input"`
	Advance int64    `json:"advance"`
}

func (e Event) String() string {
	if e.Input == nil {
		return fmt.Sprintf("the wall clock advances %d ms", e.Advance)
	}
	return e.Input.String()
}

// Case is one topology with its sizes chosen, and its input.
type Case struct {
	Topology string `json:"topology"`
	Seed     uint64 `json:"seed"`
	// Number is negative for a case that is written by hand.
	Number  int     `json:"number"`
	Sizes   Sizes   `json:"sizes"`
	Program string  `json:"program"`
	Events  []Event `json:"events"`
	// These vary Millrace's side alone, and must not change its answer.
	InMemory   bool `json:"inMemory"`
	CacheBytes int  `json:"cacheBytes"`
	// RestartAt is the event before which every store is rebuilt from its
	// changelog. Zero is never.
	RestartAt int `json:"restartAt"`
	// CommitEvery is the number of records in a commit of a second run, with coalescing. Zero is no such run.
	CommitEvery int `json:"commitEvery"`
}

func (c Case) String() string {
	return fmt.Sprintf("%s, seed %d, case %d: %s", c.Topology, c.Seed, c.Number, c.Program)
}

// Sizes are a case's spans of time, in milliseconds.
type Sizes struct {
	Size    int64 `json:"size"`
	Advance int64 `json:"advance"`
	Grace   int64 `json:"grace"`
	// Other is a second size, such as the other side of a join window.
	Other int64 `json:"other"`
}

// Answer is what one side did with a case.
type Answer struct {
	// Trace holds what each event caused: topic by topic, in the order written.
	Trace [][]Message `json:"trace"`
	// Error is the failure that ended the trace early, if any.
	Error string `json:"error"`
}

// marshal keeps null apart from empty.
func marshal(v any) ([]byte, error) { return json.Marshal(v, json.FormatNilSliceAsNull(true)) }
