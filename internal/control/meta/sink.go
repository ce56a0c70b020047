package meta

import "github.com/millrace/millrace/internal/topology"

// SinkPrefix is followed by the name, without the application id, of a topic that feeds a sink. Its value is a [RestoredSink].
const SinkPrefix = "sink/"

// SinkKind is the [Part.Kind] of a repartition topic that feeds a sink outside Kafka.
const SinkKind = "sink"

// RestoredSink says that a restore has filled a sink's topic, and how far the sink had been fed at the savepoint.
type RestoredSink struct {
	// TopicID is that of the filled topic. The record says nothing of a later one.
	TopicID string              `json:"id"`
	Origin  topology.SinkOrigin `json:"origin"`
}
