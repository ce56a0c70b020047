package cluster

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// TopicID tells a topic from an earlier one of the same name. Brokers before
// Kafka 2.8 leave it zero.
type TopicID [16]byte

// String returns the id as Kafka's tools print it.
func (id TopicID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// Topic is one incarnation of a topic.
type Topic struct {
	Name       string
	ID         TopicID
	Partitions int32
}

// Metadata describes the named topics, or all of them for nil, in one attempt.
func (c *Cluster) Metadata(ctx context.Context, names []string) ([]kmsg.MetadataResponseTopic, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation = false
	if names != nil {
		request.Topics = make([]kmsg.MetadataRequestTopic, len(names))
	}
	for i := range names {
		request.Topics[i].Topic = &names[i]
	}
	response, err := request.RequestWith(ctx, c.Client)
	if err != nil {
		return nil, err
	}
	return response.Topics, nil
}

// Topics returns those of the named topics that exist, or all for nil.
func (c *Cluster) Topics(ctx context.Context, names []string) (found map[string]Topic, err error) {
	err = c.Retry(ctx, "look up topics", func() error {
		found = map[string]Topic{}
		topics, err := c.Metadata(ctx, names)
		for _, t := range topics {
			switch err := kerr.ErrorForCode(t.ErrorCode); {
			case t.Topic == nil || errors.Is(err, kerr.UnknownTopicOrPartition):
			case err != nil:
				return fmt.Errorf("topic %q: %w", *t.Topic, err)
			default:
				found[*t.Topic] = Topic{Name: *t.Topic, ID: t.TopicID, Partitions: int32(len(t.Partitions))}
			}
		}
		return err
	})
	return found, err
}

// Configs are a topic's settings. They are nil when the broker will not tell.
type Configs map[string]string

// Int returns a numeric setting, or fallback if it is unknown.
func (c Configs) Int(name string, fallback int64) int64 {
	if value, err := strconv.ParseInt(c[name], 10, 64); err == nil {
		return value
	}
	return fallback
}

// Configs returns the settings of existing topics, but for those that the user may not describe.
func (c *Cluster) Configs(ctx context.Context, names []string) (found map[string]Configs, err error) {
	err = c.Retry(ctx, "read topic configs", func() error {
		found = map[string]Configs{}
		request := kmsg.NewPtrDescribeConfigsRequest()
		for _, name := range names {
			request.Resources = append(request.Resources,
				kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name})
		}
		response, err := request.RequestWith(ctx, c.Client)
		if err != nil {
			return err
		}
		for _, resource := range response.Resources {
			// A broker may not yet know a new topic, and a guessed limit would do harm.
			if err := kerr.ErrorForCode(resource.ErrorCode); kerr.IsRetriable(err) {
				return fmt.Errorf("topic %q: %w", resource.ResourceName, err)
			} else if err != nil {
				continue
			}
			found[resource.ResourceName] = Configs{}
			for _, config := range resource.Configs {
				if config.Value != nil {
					found[resource.ResourceName][config.Name] = *config.Value
				}
			}
		}
		return nil
	})
	return found, err
}

// TopicSpec describes a topic to create.
type TopicSpec struct {
	Name       string
	Partitions int32
	// Replication is zero for the broker's default.
	Replication int16
	Configs     map[string]string
}

// FutureLimitConfig bounds how far ahead a record may be dated. Brokers before
// Kafka 3.6 have no such limit, and refuse the name.
const FutureLimitConfig = "message.timestamp.after.max.ms"

// Create makes a topic unless it exists, and waits until it can be looked up.
func (c *Cluster) Create(ctx context.Context, spec TopicSpec) (topic Topic, err error) {
	configs := map[string]*string{}
	for name, value := range spec.Configs {
		configs[name] = &value
	}
	replication := spec.Replication
	if replication == 0 {
		replication = -1
	}
	create := func(configs map[string]*string) error {
		response, err := c.Admin.CreateTopic(ctx, spec.Partitions, replication, configs, spec.Name)
		if err != nil && response.ErrMessage != "" {
			err = fmt.Errorf("%w (%s)", err, response.ErrMessage)
		}
		return err
	}
	err = c.Retry(ctx, fmt.Sprintf("create topic %q", spec.Name), func() error {
		err := create(configs)
		if errors.Is(err, kerr.InvalidConfig) {
			older := maps.Clone(configs)
			delete(older, FutureLimitConfig)
			err = create(older)
		}
		if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return err
		}
		found, err := c.Topics(ctx, []string{spec.Name})
		topic = found[spec.Name]
		if err == nil && topic.Partitions == 0 {
			return kerr.UnknownTopicOrPartition
		}
		return err
	})
	return topic, err
}
