// Package meta reads and writes an application's record of itself, a compacted
// topic of JSON values. Each fact has a key of its own, so instances that start
// together never overwrite each other with something different.
//
// [Meta] is the record of deploys, and [Control] what changes while instances run.
// The rest of the control plane, the runtime and the admin tools call the package.
package meta

import (
	"context"
	"strings"

	"github.com/millrace/millrace/internal/kafka/cluster"
)

// Version is the format of the values; see docs/internals/formats.md.
const Version = 1

// The keys of [Meta].
const (
	ApplicationKey = "application"
	EpochKey       = "epoch"
	OperationKey   = "operation"
	AttemptKey     = "attempt"
	TrackedKey     = "tracked"
	RestoredKey    = "restored"
	// These are followed by a name.
	TopicPrefix       = "topic/"
	LayoutPrefix      = "layout/"
	StartPrefix       = "start/"
	TopologyPrefix    = "topology/"
	StorePrefix       = "store/"
	RepartitionPrefix = "repartition/"
	// StartedPrefix is followed by a topic, a slash and a partition.
	StartedPrefix = "started/"
)

// Topic is the incarnation of an internal topic that the application last used.
type Topic struct {
	ID      string `json:"id"`
	Cluster string `json:"cluster"`
}

// Started says that the group has had an offset in a partition. It holds only for
// this incarnation of the topic and until the next reset, since both end the offset.
type Started struct {
	TopicID string `json:"id"`
	Epoch   string `json:"epoch"`
}

// Part is a store or a repartition topic as it was last deployed. A repartition
// topic has only the first three fields, and [SinkKind] if it feeds a sink.
type Part struct {
	// Since is the number of the topology that brought it.
	Since int64 `json:"since"`
	// Retired says that it has been dropped on purpose, and its topic left behind.
	Retired bool `json:"retired,omitzero"`
	// Feeds are the stores and outputs downstream of a repartition topic, sorted.
	Feeds []string `json:"feeds,omitzero"`

	Kind   string `json:"kind,omitzero"`
	Shape  string `json:"shape,omitzero"`
	Keys   string `json:"keys,omitzero"`
	Values string `json:"values,omitzero"`
	Logged bool   `json:"logged,omitzero"`
	Tasks  int32  `json:"tasks,omitzero"`
	// Inputs are the topics and patterns whose records reach its writers, sorted.
	Inputs []string `json:"inputs,omitzero"`
}

// Meta is what the topic holds of deploys, topics and operations.
type Meta struct {
	// Application is the id of the application, once it has started.
	Application string
	// Epoch changes whenever local state must no longer be trusted. It is empty
	// until the first reset.
	Epoch string
	// Operation names a reset or a restore that has begun and not ended.
	Operation string
	// Attempt tells the latest run of the operation from earlier ones, which must stop.
	Attempt string
	// Topics holds each internal topic that the application has used.
	Topics map[string]Topic
	// Layouts numbers, by fingerprint, each arrangement of tasks that has run.
	Layouts map[string]int64
	// Starts holds, for a source that began at the latest offsets, the sizes of its topics then.
	Starts map[string]map[string]int32
	// Topologies numbers, by fingerprint, each set of parts that has run.
	Topologies map[string]int64
	// Stores and Repartitions go by their names without the application id.
	Stores, Repartitions map[string]Part
	// Started goes by topic/partition. Tracked is false if only releases that do not write it have run.
	Started map[string]Started
	Tracked bool
	// Sinks goes by the names of their topics, without the application id.
	Sinks map[string]RestoredSink
	// Restored is nil unless the state goes on from a savepoint.
	Restored *Restored
}

// Empty returns the record of an application that has never started.
func Empty() *Meta {
	return &Meta{
		Topics: map[string]Topic{}, Layouts: map[string]int64{}, Starts: map[string]map[string]int32{},
		Topologies: map[string]int64{}, Stores: map[string]Part{}, Repartitions: map[string]Part{}, Started: map[string]Started{},
		Sinks: map[string]RestoredSink{},
	}
}

// Forget returns the writes that delete all that is known of topics and deploys.
func (m *Meta) Forget() map[string]any {
	writes := map[string]any{}
	forget(writes, TopicPrefix, m.Topics)
	forget(writes, LayoutPrefix, m.Layouts)
	forget(writes, StartPrefix, m.Starts)
	forget(writes, TopologyPrefix, m.Topologies)
	forget(writes, StorePrefix, m.Stores)
	forget(writes, RepartitionPrefix, m.Repartitions)
	forget(writes, StartedPrefix, m.Started)
	forget(writes, SinkPrefix, m.Sinks)
	if m.Restored != nil {
		writes[RestoredKey] = nil
	}
	return writes
}

func forget[T any](writes map[string]any, prefix string, entries map[string]T) {
	for name := range entries {
		writes[prefix+name] = nil
	}
}

// Read returns the application's record. The zero topic is one that does not exist.
func Read(ctx context.Context, c *cluster.Cluster, topic cluster.Topic) (*Meta, error) {
	m, _, err := readFrom(ctx, c, topic, cluster.Position{}, Empty)
	return m, err
}

// apply skips keys that it does not know, which a later release may add.
func (m *Meta) apply(key string, data []byte) (err error) {
	_, name, _ := strings.Cut(key, "/")
	switch {
	case key == barKey || key == shadowBarKey: // They are there for the first release alone.
	case key == ApplicationKey:
		m.Application, err = decode[string](data)
	case key == EpochKey:
		m.Epoch, err = decode[string](data)
	case key == OperationKey:
		m.Operation, err = decode[string](data)
	case key == AttemptKey:
		m.Attempt, err = decode[string](data)
	case key == RestoredKey:
		m.Restored, err = decodeOptional[Restored](data)
	case key == TrackedKey:
		m.Tracked, err = decode[bool](data)
	case strings.HasPrefix(key, StartedPrefix):
		err = setEntry(m.Started, name, data)
	case strings.HasPrefix(key, TopicPrefix):
		err = setEntry(m.Topics, name, data)
	case strings.HasPrefix(key, LayoutPrefix):
		err = setEntry(m.Layouts, name, data)
	case strings.HasPrefix(key, StartPrefix):
		err = setEntry(m.Starts, name, data)
	case strings.HasPrefix(key, TopologyPrefix):
		err = setEntry(m.Topologies, name, data)
	case strings.HasPrefix(key, StorePrefix):
		err = setEntry(m.Stores, name, data)
	case strings.HasPrefix(key, RepartitionPrefix):
		err = setEntry(m.Repartitions, name, data)
	case strings.HasPrefix(key, SinkPrefix):
		err = setEntry(m.Sinks, name, data)
	}
	return err
}

func setEntry[T any](entries map[string]T, name string, data []byte) (err error) {
	delete(entries, name)
	if data != nil {
		entries[name], err = decode[T](data)
	}
	return err
}
