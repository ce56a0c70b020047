package cluster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
)

// Configs are a topic's or a broker's settings. They are nil when the broker will not tell,
// and any one of them may be absent.
type Configs map[string]string

// Unlimited is what [Configs.Limit] returns for no limit, and NoLimit is its text.
const (
	Unlimited int64 = math.MaxInt64
	NoLimit         = "9223372036854775807"
)

// Int returns a numeric setting, or fallback if it is unknown. One that overflows is the nearest int64.
func (c Configs) Int(name string, fallback int64) int64 {
	value, err := strconv.ParseInt(c[name], 10, 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return fallback
	}
	return value
}

// Limit is [Configs.Int] for a bound on a time or a size. Brokers spell "none" as a negative
// number or as the largest one, and both are [Unlimited].
func (c Configs) Limit(name string, fallback int64) int64 {
	if value := c.Int(name, fallback); value >= 0 {
		return value
	}
	return Unlimited
}

// Compacts reports whether the topic is known to be compacted.
func (c Configs) Compacts() bool { return strings.Contains(c["cleanup.policy"], "compact") }

// Expires reports whether retention is known to delete the topic's records.
func (c Configs) Expires() bool {
	limited := c.Limit("retention.ms", Unlimited) != Unlimited || c.Limit("retention.bytes", Unlimited) != Unlimited
	return limited && strings.Contains(c["cleanup.policy"], "delete")
}

// MaxMessageConfig is the setting that bounds a topic's batches, and so its records.
const MaxMessageConfig = "max.message.bytes"

// MaxMessageBytes returns the topic's limit on a batch, or Kafka's default if that is unknown.
func (c Configs) MaxMessageBytes() int {
	limit := c.Int(MaxMessageConfig, 0)
	if limit <= 0 {
		return record.DefaultMaxRecordBytes
	}
	return int(min(limit, math.MaxInt32))
}

// MaxBatchBytes returns the size up to which a producer may fill a batch for the topic.
func (c Configs) MaxBatchBytes() int {
	return min(max(c.MaxMessageBytes(), smallestBatch), batchCeiling)
}

// The settings that bound how far a record's timestamp may be from the broker's clock. Kafka 3.6
// brought the first two, and 4.0 removed the third. In between, the third applies wherever one of the others is unlimited.
const (
	PastLimitConfig       = "message.timestamp.before.max.ms"
	FutureLimitConfig     = "message.timestamp.after.max.ms"
	DifferenceLimitConfig = "message.timestamp.difference.max.ms"
)

// TimestampLimitConfigs lists the settings that bound timestamps.
func TimestampLimitConfigs() []string {
	return []string{PastLimitConfig, FutureLimitConfig, DifferenceLimitConfig}
}

// TimestampLimits lists the settings by which the topic is known to refuse timestamps.
func (c Configs) TimestampLimits() []string {
	// Redpanda's largest duration is that of an int64 of nanoseconds.
	const centuries = math.MaxInt64 / 1_000_000
	return slices.DeleteFunc(TimestampLimitConfigs(), func(name string) bool { return c.Limit(name, Unlimited) >= centuries })
}

// Configs returns the settings of existing topics, but for those that the user may not describe.
func (c *Cluster) Configs(ctx context.Context, names []string) (map[string]Configs, error) {
	return c.describe(ctx, kmsg.ConfigResourceTypeTopic, names, func(kmsg.ConfigSource) bool { return true })
}

// InheritedConfigs is [Cluster.Configs] without the settings that the topics have of their own.
func (c *Cluster) InheritedConfigs(ctx context.Context, names []string) (map[string]Configs, error) {
	return c.describe(ctx, kmsg.ConfigResourceTypeTopic, names, func(source kmsg.ConfigSource) bool {
		return source != kmsg.ConfigSourceDynamicTopicConfig
	})
}

// BrokerConfigs returns one broker's settings, or nil if the user may not describe them.
func (c *Cluster) BrokerConfigs(ctx context.Context, broker int32) (Configs, error) {
	name := strconv.Itoa(int(broker))
	found, err := c.describe(ctx, kmsg.ConfigResourceTypeBroker, []string{name}, func(kmsg.ConfigSource) bool { return true })
	return found[name], err
}

func (c *Cluster) describe(
	ctx context.Context, kind kmsg.ConfigResourceType, names []string, wanted func(kmsg.ConfigSource) bool,
) (found map[string]Configs, err error) {
	err = c.Retry(ctx, "read configs", func() error {
		found = map[string]Configs{}
		request := kmsg.NewPtrDescribeConfigsRequest()
		for _, name := range names {
			request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kind, ResourceName: name})
		}
		response, err := request.RequestWith(ctx, c.Client)
		if err != nil {
			if c.Lacks(ctx, kmsg.DescribeConfigs) {
				return nil
			}
			return err
		}
		for _, resource := range response.Resources {
			// A broker may not yet know a new topic, and a guessed limit would do harm.
			if err := kerr.ErrorForCode(resource.ErrorCode); kerr.IsRetriable(err) {
				return fmt.Errorf("%q: %w", resource.ResourceName, err)
			} else if err != nil {
				continue
			}
			found[resource.ResourceName] = Configs{}
			for _, config := range resource.Configs {
				if config.Value != nil && wanted(config.Source) {
					found[resource.ResourceName][config.Name] = *config.Value
				}
			}
		}
		return nil
	})
	return found, err
}

// Lacks reports whether a broker has said that it does not take a kind of request.
// The client's own error for that cannot be told from an outage.
func (c *Cluster) Lacks(ctx context.Context, key kmsg.Key) bool {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName = "millrace"
	request.ClientSoftwareVersion = "1"
	response, err := request.RequestWith(ctx, c.Client)
	return err == nil && response.ErrorCode == 0 &&
		!slices.ContainsFunc(response.ApiKeys, func(api kmsg.ApiVersionsResponseApiKey) bool { return api.ApiKey == key.Int16() })
}

// SetConfigs changes some of a topic's settings.
func (c *Cluster) SetConfigs(ctx context.Context, topic string, changes map[string]string) error {
	if len(changes) == 0 {
		return nil
	}
	var alterations []kadm.AlterConfig
	for name, value := range changes {
		alterations = append(alterations, kadm.AlterConfig{Name: name, Value: &value})
	}
	return c.Retry(ctx, fmt.Sprintf("set %v on topic %q, which needs AlterConfigs", changes, topic), func() error {
		responses, err := c.Admin.AlterTopicConfigs(ctx, alterations, topic)
		if err != nil && c.Lacks(ctx, kmsg.IncrementalAlterConfigs) {
			return kerr.UnsupportedVersion
		}
		for _, response := range responses {
			err = errors.Join(err, asConfigError(response.Err))
		}
		return err
	})
}

// SetTimestampLimits is [Cluster.SetConfigs] with a warning in place of a refusal, since
// an application runs under such limits until one of its events is outside them.
func (c *Cluster) SetTimestampLimits(ctx context.Context, topic string, limits map[string]string) {
	if len(limits) == 0 {
		return
	}
	bounded, cancel := context.WithTimeout(ctx, OptionalTimeout)
	defer cancel()
	err := c.SetConfigs(bounded, topic, limits)
	if err == nil {
		c.Logger.Info("changed an internal topic's limits on timestamps", zap.String("topic", topic), zap.Any("configs", limits))
	} else if !errors.Is(ctx.Err(), context.Canceled) {
		c.Logger.Warn("an internal topic limits timestamps, so an event outside the limit will stop the application: set these configs",
			zap.String("topic", topic), zap.Any("configs", limits), zap.Error(err))
	}
}

// OptionalTimeout bounds a request that the caller can do without.
const OptionalTimeout = 5 * time.Second
