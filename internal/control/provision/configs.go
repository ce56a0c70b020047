package provision

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// checkConfigs refuses internal topics whose settings would give wrong results.
func (c *Catalog) checkConfigs() error {
	var errs []error
	for _, topic := range c.Layout.Internal {
		errs = append(errs, checkFit(topic, c.Configs[topic.Name]))
	}
	return errors.Join(errs...)
}

func checkFit(topic topology.InternalTopic, configs cluster.Configs) error {
	switch {
	case configs["message.timestamp.type"] == "LogAppendTime":
		return fmt.Errorf("internal topic %q would replace events' times with the broker's: "+
			"set its message.timestamp.type to CreateTime", topic.Name)
	case topic.Changelog && configs.Expires() && !configs.Compacts():
		return fmt.Errorf("changelog %q would delete live state when it grows old: set its cleanup.policy to compact", topic.Name)
	case !topic.Changelog && configs.Compacts():
		return fmt.Errorf("repartition topic %q would compact away unread records: "+
			"set its cleanup.policy to delete, and its retention.ms to -1", topic.Name)
	}
	return nil
}

func (c *Catalog) warnOfConfigs(logger *zap.Logger) {
	var unread []string
	for _, topic := range c.Layout.Internal {
		switch configs := c.Configs[topic.Name]; {
		case c.Topics[topic.Name].Partitions == 0:
		case configs["cleanup.policy"] == "":
			unread = append(unread, topic.Name)
		case configs.Expires():
			logger.Warn("retention can delete records of an internal topic that are still needed; "+
				"set its retention.ms and retention.bytes to -1", zap.String("topic", topic.Name))
		}
	}
	if len(unread) > 0 {
		logger.Warn("not allowed to read the configs of internal topics, so they are unchecked and Kafka's default limits are assumed",
			zap.Strings("topics", unread))
	}
}

// liftTimestampLimits exempts internal topics from the brokers' limits on timestamps, as if they
// had been made today. A limit that a topic has of its own was somebody's choice, and stays.
func (c *Catalog) liftTimestampLimits(ctx context.Context, cl *cluster.Cluster) error {
	var limited []string
	for _, topic := range c.Layout.Internal {
		if len(c.Configs[topic.Name].TimestampLimits()) > 0 {
			limited = append(limited, topic.Name)
		}
	}
	if len(limited) == 0 {
		return nil
	}
	inherited, err := cl.InheritedConfigs(ctx, limited)
	if err != nil {
		return err
	}
	// However many topics there are, a cluster that keeps failing must not use up the start's time.
	bounded, cancel := context.WithTimeout(ctx, 3*cluster.OptionalTimeout)
	defer cancel()
	for _, topic := range slices.Sorted(maps.Keys(inherited)) {
		lifted := map[string]string{}
		for _, name := range c.Configs[topic].TimestampLimits() {
			if inherited[topic][name] != "" {
				lifted[name] = cluster.NoLimit
			} else {
				cl.Logger.Warn("an internal topic has a limit of its own on timestamps, and an event outside it will stop the application",
					zap.String("topic", topic), zap.String("config", name))
			}
		}
		cl.SetTimestampLimits(bounded, topic, lifted)
	}
	return ctx.Err()
}
