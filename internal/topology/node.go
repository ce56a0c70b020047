// Package topology is the untyped shape of a topology. It compiles steps into
// sub-topologies, and lays those out over real topics as tasks.
//
// Operators fill in nodes, with the stores and numbers that each declares. Once compiled,
// a [Plan] never changes, and any goroutine of any layer above may read it.
package topology

import (
	"reflect"
	"regexp"
	"time"

	"github.com/millrace/millrace/internal/base/outbox"
)

// Node is one step.
type Node struct {
	// Kind is the operator, such as "filter". Name is empty for a step that
	// owns nothing durable. Site is the user's file and line.
	Kind, Name, Site string
	// Inputs are the edges along which records arrive.
	Inputs []Edge
	Source *Source
	Sink   *Sink
	// Stores are written by this step; Reads are only looked up.
	Stores, Reads []*Store
	// Keyed steps need all records of a key in one task, so the topics behind
	// their inputs and stores must be co-partitioned.
	Keyed bool
	// Timing says what the step has to do with event time.
	Timing
	// Upserts says that the step keeps a table, in which a tombstone deletes a row.
	Upserts bool
	// Operator is a task.Operator, a type that this package cannot name.
	Operator any
	// Encodings lists the serdes that the step has asked for, in order.
	Encodings []Encoding
	// Numbers are all that the step may commit in offset metadata. See [Node.Declare].
	Numbers []Number

	// Index is the node's place in Plan.Nodes, where inputs come first.
	Index       int
	Subtopology *Subtopology
	// Drivers are the sources in the node's sub-topology whose records reach it.
	Drivers []*Node
}

// Encoding is the type of some of a step's data, such as its "keys", and of their serde.
type Encoding struct {
	What        string
	Data, Serde reflect.Type
	// Instance is the serde itself, a serde.Serde of Data.
	Instance any
}

// Label names the step for people.
func (n *Node) Label() string {
	if n.Name == "" {
		return n.Kind + " at " + n.Site
	}
	return n.Kind + " " + n.Name
}

// Edge is one output of a node.
type Edge struct {
	From *Node
	Port int
}

// Source reads topics: named ones, those matching a pattern, or a repartition topic.
type Source struct {
	Topics      []string
	Pattern     *regexp.Regexp
	Repartition *Repartition
	// Global sources are read whole by every instance.
	Global bool
	Start  Start
	// KeySerde is the serde.Serde of its keys.
	KeySerde any
	// CustomPartitioned says that a function, and not the keys' hash, places its records.
	CustomPartitioned bool
	// Outbox is nil, or a table that the application relays into the topic.
	Outbox *outbox.Source
}

// Start is where a source begins when it has no committed offset.
type Start struct {
	Latest bool
	// At is the earliest timestamp to read, if it is not zero.
	At time.Time
	// SkipLost carries on at the log start when retention has deleted unread
	// records, where the default is to stop.
	SkipLost bool
}

// Sink writes a named topic, a repartition topic or, with neither, a topic
// chosen for each record.
type Sink struct {
	Topic       string
	Repartition *Repartition
}

// TopicSettings are the user's choices for an internal topic.
type TopicSettings struct {
	// Replication is zero for the application's default.
	Replication int16
	Configs     map[string]string
}

// Repartition is an internal topic between one sink and one source.
type Repartition struct {
	// Name is the topic's name without the application id.
	Name string
	// Partitions is zero when the layout should choose.
	Partitions int32
	Settings   TopicSettings
	// Reply topics take each record back to the task that asked for it, whatever its key.
	Reply bool
	// Combined topics hold partial results. Each stands for many records, so no policy may skip one.
	Combined bool
	// SameWindows topics regroup a windowed table that is itself regrouped. What the writers of the
	// earlier topic hold belongs to the same windows, and so counts as held by this one's.
	SameWindows bool
	// ForSink topics feed a sink outside Kafka. Their records are output of the application, and their
	// committed offsets follow the positions that the sink has stored.
	ForSink bool
	// AskSink is set if ForSink is.
	AskSink AskSink

	Writer, Reader *Node
	// Watermarked topics have a reader that needs to know how far their writers have come.
	Watermarked bool
	// WatermarkRecords says that format version 1 carries the topic's watermark in records of their own.
	WatermarkRecords bool
}

// Subtopology is a sub-topology: the steps that run together in each of its tasks.
type Subtopology struct {
	// Name is the sub-topology's first source topic in alphabetical order, so it does
	// not depend on the order of the steps.
	Name    string
	Nodes   []*Node
	Sources []*Node
	// Stores are ordered from upstream to downstream.
	Stores []*Store
	Global bool
}

// Policy says what happens to a record that fails. The zero value stops.
type Policy struct {
	// Retries come first, waiting Backoff and then twice as long each time.
	Retries int
	Backoff time.Duration
	// Skip drops the record, after writing it to DeadLetter if that is set.
	Skip       bool
	DeadLetter string
}

// Policies holds a policy for each stage at which a record can fail.
type Policies struct{ Decode, Process, Produce Policy }
