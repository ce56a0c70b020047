package provision

import (
	"context"

	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// SinkOrigin returns the point from which a sink's topic carries on, or nil if it began with a first start or a reset.
func (c *Catalog) SinkOrigin(ctx context.Context, cl *cluster.Cluster, topic *topology.Repartition) (*topology.SinkOrigin, error) {
	record, err := c.Record(ctx, cl)
	if err != nil {
		return nil, err
	}
	if restored, ok := record.Sinks[topic.Name]; ok && restored.TopicID == c.Topics[c.repartitionTopic(topic.Name)].ID.String() {
		return &restored.Origin, nil
	}
	if c.Control.Shadow == nil {
		return nil, nil
	}
	return shadowedSinkOrigin(ctx, cl, c.Control.Shadow.Of, topic)
}

// shadowedSinkOrigin returns how far the old application has fed its sink of the same name, or nil if it has no such topic.
func shadowedSinkOrigin(ctx context.Context, cl *cluster.Cluster, old string, topic *topology.Repartition) (*topology.SinkOrigin, error) {
	name := topology.RepartitionTopic(old, topic)
	found, err := cl.Topics(ctx, []string{name})
	if err != nil || found[name].Partitions == 0 {
		return nil, err
	}
	committed, err := cl.Committed(ctx, old, cluster.Partitions(found[name]), false)
	if err != nil {
		return nil, err
	}
	origin := NewSinkOrigin(old, found[name], committed)
	origin.Shadowed = true
	return origin, nil
}

// NewSinkOrigin describes how far an application's group has committed a sink's topic.
func NewSinkOrigin(app string, topic cluster.Topic, committed Offsets) *topology.SinkOrigin {
	origin := &topology.SinkOrigin{Application: app, TopicID: topic.ID.String()}
	for _, tp := range cluster.Partitions(topic) {
		origin.Offsets = append(origin.Offsets, max(committed[tp].At, 0))
	}
	return origin
}
