package cluster

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"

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
