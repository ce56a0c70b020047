package streams

import (
	"context"

	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// Requirements is what an application needs of a cluster.
type Requirements struct {
	// Topics are its internal topics. It creates those that are missing, if it may.
	Topics []RequiredTopic
	// Grants cover every topic but those that [Stream.ToEach] chooses, which need Write.
	Grants []RequiredGrant
}

// RequiredTopic is an internal topic, as the application would create it.
type RequiredTopic struct {
	Name       string
	Partitions int
	// ReplicationFactor is zero for the broker's default.
	ReplicationFactor int
	Configs           map[string]string
}

// RequiredGrant is the ACLs for one resource.
type RequiredGrant struct {
	// Resource is "topic", "group", "transactional-id" or "cluster".
	Resource, Name string
	// Prefix is true when Name is the start of the resources' names.
	Prefix bool
	// Needed and Optional are operations, such as "Read". Without an optional one
	// the application carries on: with topics that were made beforehand, with no
	// purging, or with Kafka's default limits assumed. IdempotentWrite is optional
	// from Apache Kafka 2.8, where Write implies it; other brokers may still need it.
	Needed, Optional []string
}

// Requirements lists the topics and ACLs that the application needs. It connects
// to learn the sizes of the input topics, and changes nothing.
func (a *App) Requirements(ctx context.Context) (Requirements, error) {
	var r Requirements
	c, err := a.core().Connect(ctx)
	if err != nil {
		return r, err
	}
	defer c.Close()
	config := a.core().Config()
	ctx, cancel := context.WithTimeout(ctx, config.StartTimeout)
	defer cancel()
	layout, inputs, err := provision.Layout(ctx, c, config.Application, false)
	if err != nil {
		return r, err
	}
	for _, spec := range config.InternalTopics(layout) {
		r.Topics = append(r.Topics, RequiredTopic{
			Name:              spec.Name,
			Partitions:        int(spec.Partitions),
			ReplicationFactor: int(spec.Replication),
			Configs:           spec.Configs,
		})
	}
	for _, grant := range provision.Grants(layout, !config.AtLeastOnce, lackIDs(inputs)) {
		r.Grants = append(r.Grants, RequiredGrant(grant))
	}
	r.addOutboxes(config)
	r.addShadowed(config.ShadowOf)
	return r, nil
}

// lackIDs reports whether topics come from a broker before Kafka 2.8.
func lackIDs(topics map[string]cluster.Topic) bool {
	for _, topic := range topics {
		if topic.ID == (cluster.TopicID{}) {
			return true
		}
	}
	return false
}
