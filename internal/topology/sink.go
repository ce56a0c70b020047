package topology

import (
	"context"
	"strings"
)

// SinkSuffix ends the name of a topic that feeds a sink outside Kafka.
const SinkSuffix = "-sink"

// SinkName returns the name of the step whose sink the topic feeds.
func (r *Repartition) SinkName() string { return strings.TrimSuffix(r.Name, SinkSuffix) }

// SinkOrigin is the point from which a sink's topic carries on: how far a sink had been fed from an earlier topic.
// Savepoints and the meta topic store it as JSON.
type SinkOrigin struct {
	Application string `json:"application"`
	TopicID     string `json:"topicId"`
	// Offsets has the committed offset of each partition, or zero.
	Offsets []int64 `json:"offsets"`
	// Shadowed says that the earlier topic is that of the application which this one shadows, or has
	// replaced. The sink may then be past the offsets. Otherwise they are a savepoint's.
	Shadowed bool `json:"-"`
}

// AskSink takes the group's offsets, which trail a sink's positions, and returns them moved up to those
// positions. One stays where it is if a refused record in between has yet to get its dead letter.
type AskSink func(ctx context.Context, committed SinkOrigin) ([]int64, error)
